package deploy

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"github.com/hookmend/hookmend/internal/testkit/fakegithub"
	"github.com/hookmend/hookmend/internal/testkit/testdb"
	"github.com/hookmend/hookmend/internal/testkit/want"
)

// background runs a server until the test ends. Its arguments are split at spaces.
func background(t *testing.T, folder, program, format string, args ...any) {
	cmd := exec.Command(testdb.Need(t, program), strings.Fields(fmt.Sprintf(format, args...))...)
	cmd.Dir = folder
	want.NoError(t, cmd.Start())
	t.Cleanup(func() { _ = cmd.Process.Kill(); _ = cmd.Wait() })
}

func write(t *testing.T, folder, name, content string) string {
	path := filepath.Join(folder, name)
	want.NoError(t, os.WriteFile(path, []byte(content), 0o600))
	return path
}

// startCluster starts a real API server, with no nodes, and points kubectl and helm at it alone.
func startCluster(t *testing.T) (kubeconfig string) {
	folder, etcd, peer, port := t.TempDir(), testdb.FreePort(), testdb.FreePort(), testdb.FreePort()
	write(t, folder, "key", string(fakegithub.AppKeyPEM()))
	write(t, folder, "tokens", "test,test,1,system:masters\n")
	t.Setenv("KUBECACHEDIR", folder)
	kubeconfig = write(t, folder, "config", fmt.Sprintf(`
current-context: test
contexts: [{name: test, context: {cluster: test, user: test}}]
users: [{name: test, user: {token: test}}]
clusters: [{name: test, cluster: {server: "https://127.0.0.1:%d", insecure-skip-tls-verify: true}}]`, port))
	t.Setenv("KUBECONFIG", kubeconfig)
	background(t, folder, "etcd", `--unsafe-no-fsync --listen-client-urls=http://127.0.0.1:%d --advertise-client-urls=http://127.0.0.1:%[1]d
		--listen-peer-urls=http://127.0.0.1:%d --initial-advertise-peer-urls=http://127.0.0.1:%[2]d --initial-cluster=default=http://127.0.0.1:%[2]d`, etcd, peer)
	background(t, folder, "kube-apiserver", `--etcd-servers=http://127.0.0.1:%d --secure-port=%d --bind-address=127.0.0.1 --advertise-address=127.0.0.1
		--endpoint-reconciler-type=none --cert-dir=. --token-auth-file=tokens --service-cluster-ip-range=10.0.0.0/24
		--service-account-key-file=key --service-account-signing-key-file=key --service-account-issuer=test`, etcd, port)
	want.Eventually(t, "the API server", func() bool {
		_, err := try(t, "", "kubectl", "get", "--raw", "/readyz")
		return err == nil
	})
	run(t, "kubectl", "label", "namespace", "default", "pod-security.kubernetes.io/enforce=restricted", "pod-security.kubernetes.io/warn=restricted")
	run(t, "kubectl", "apply", "-f", "testdata/crds.yaml")
	run(t, "kubectl", "wait", "--for=condition=Established", "-f", "testdata/crds.yaml")
	return kubeconfig
}

func TestARealAPIServerTakesTheManifests(t *testing.T) {
	kubeconfig := startCluster(t)
	apply := func(manifests string) (string, error) {
		return try(t, manifests, "kubectl", "apply", "--dry-run=server", "--validate=strict", "--warnings-as-errors", "-f", "-")
	}
	plain, err := os.ReadFile("cronjob.yaml")
	want.NoError(t, err)
	longest := run(t, "helm", "template", strings.Repeat("n", 53), chart, "-f", "testdata/everything.yaml")
	longestBindJob := run(t, "helm", "template", strings.Repeat("n", 53), chart, "--set", "hooks.repos={a/b}")
	fileCronJob := render(t, withConfig)
	fileDeployment := render(t, withConfig, withRun)
	for _, manifests := range []string{string(plain), longest, longestBindJob, fileCronJob, fileDeployment} {
		output, err := apply(manifests)
		want.Equal(t, "error after "+output, err, nil)
	}
	output, err := apply(strings.Replace(string(plain), "runAsNonRoot: true", "runAsNonRoot: false", 1))
	want.Error(t, err)
	want.Text(t, output, "PodSecurity")

	notes := run(t, "helm", "install", "hookmend", chart, "--set", "hooks.repos={acme/api}")
	run(t, "sh", "-ec", strings.Join(regexp.MustCompile(`JOB=.*\n.*create job.*`).FindAllString(notes, -1), "\n"))
	want.Text(t, run(t, "kubectl", "get", "jobs", "-o", "yaml"), "name: HOOKMEND_SINCE", "claimName: hookmend", "- gaps\n")

	t.Run("an upgrade may change the image of the Job that binds the volume", func(t *testing.T) {
		run(t, "helm", "upgrade", "hookmend", chart, "--reuse-values", "--set", "image.tag=next")
	})
	t.Run("helm --wait ends though the volume waits for its first pod", func(t *testing.T) {
		testWaitingForTheVolume(t, kubeconfig)
	})
}

// testWaitingForTheVolume lets the real scheduler and controllers bind a volume on a node that runs nothing.
func testWaitingForTheVolume(t *testing.T, kubeconfig string) {
	const flags = "--kubeconfig=%s --secure-port=0 --leader-elect=false"
	background(t, t.TempDir(), "kube-scheduler", flags, kubeconfig)
	background(t, t.TempDir(), "kube-controller-manager", flags+" --controllers=job,persistentvolume-binder,serviceaccount", kubeconfig)
	run(t, "kubectl", "create", "-f", "testdata/storage.yaml")
	values := "hooks.repos={a/b},reconcile.suspend=true,ledger.storageClass=late,tolerations[0].operator=Exists"

	run(t, "helm", "install", "without-job", chart, "--set", values+",ledger.bindJob=false")
	run(t, "helm", "install", "with-job", chart, "--set", values, "--wait", "--timeout=2m")

	phase := func(claim string) string {
		return run(t, "kubectl", "get", "pvc", claim, "-o", "jsonpath={.status.phase}")
	}
	want.Equal(t, "the claim with the Job", phase("with-job-hookmend"), "Bound")
	want.Equal(t, "the claim without it", phase("without-job-hookmend"), "Pending")
}
