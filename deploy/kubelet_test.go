package deploy

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/tidwall/gjson"

	"github.com/hookmend/hookmend/internal/testkit/launch"
	"github.com/hookmend/hookmend/internal/testkit/want"
)

// node stands in for a kubelet: it gives the real binary a rendered pod's arguments, variables and files.
type node struct {
	binary    launch.Binary
	manifests string
	secret    map[string]string
}

func (n node) cronJob(t *testing.T) (launch.Binary, []string) {
	return n.prepare(t, object(t, n.manifests, "CronJob").Get(cronJobPod))
}

func (n node) deployment(t *testing.T) (launch.Binary, []string) {
	return n.prepare(t, object(t, n.manifests, "Deployment").Get(deploymentPod))
}

// prepare runs a pod's init containers, and returns its command and arguments. Each mount is moved into a temporary folder.
func (n node) prepare(t *testing.T, pod gjson.Result) (launch.Binary, []string) {
	root := t.TempDir()
	for _, volume := range pod.Get("volumes").Array() {
		folder := filepath.Join(root, volume.Get("name").Str)
		want.NoError(t, os.Mkdir(folder, 0o700))
		n.fillVolume(t, folder, volume)
	}
	for _, container := range pod.Get("initContainers").Array() {
		binary, args := n.command(t, root, container)
		output, err := binary.Command(args...).CombinedOutput()
		want.Equal(t, "error after "+string(output), err, nil)
	}
	return n.command(t, root, pod.Get("containers.0"))
}

func (n node) command(t *testing.T, root string, container gjson.Result) (launch.Binary, []string) {
	var moves []string
	for _, mount := range container.Get("volumeMounts").Array() {
		moves = append(moves, "="+mount.Get("mountPath").Str+"/", "="+filepath.Join(root, mount.Get("name").Str)+"/")
	}
	moved := strings.NewReplacer(moves...)

	binary := n.binary
	for _, variable := range n.variables(t, container) {
		binary = binary.With(moved.Replace(variable))
	}
	var args []string
	for _, arg := range container.Get("args").Array() {
		args = append(args, moved.Replace(arg.Str))
	}
	return binary, args
}

func (n node) fillVolume(t *testing.T, folder string, volume gjson.Result) {
	for _, item := range volume.Get("secret.items").Array() {
		write(t, folder, item.Get("path").Str, n.secret[item.Get("key").Str]+"\n")
	}
	for _, source := range volume.Get("projected.sources").Array() {
		if source.Get("secret").Exists() {
			for key, value := range n.secret {
				write(t, folder, key, value+"\n")
			}
			continue
		}
		configMap := object(t, n.manifests, "ConfigMap")
		want.Equal(t, "the mounted ConfigMap", source.Get("configMap.name").Str, configMap.Get("metadata.name").Str)
		for key, value := range configMap.Get("data").Map() {
			write(t, folder, key, value.Str)
		}
	}
}

// variables returns a container's environment, each entry as NAME=VALUE.
func (n node) variables(t *testing.T, container gjson.Result) []string {
	var variables []string
	if container.Get("envFrom.0.secretRef").Exists() {
		for key, value := range n.secret {
			variables = append(variables, key+"="+value)
		}
	}
	for _, variable := range container.Get("env").Array() {
		name := variable.Get("name").Str
		reference := variable.Get("valueFrom.secretKeyRef")
		value, inSecret := n.secret[reference.Get("key").Str]
		switch {
		case !reference.Exists():
			variables = append(variables, name+"="+variable.Get("value").Str)
		case inSecret:
			variables = append(variables, name+"="+value)
		case !reference.Get("optional").Bool():
			t.Fatalf("the Secret lacks %s", reference.Get("key"))
		}
	}
	return variables
}
