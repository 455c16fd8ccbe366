package events

import (
	"encoding/json"
	"strings"
	"testing"

	"github.com/hookmend/hookmend/internal/testkit/want"
)

func TestConditions(t *testing.T) {
	payload := []byte(`{"run": {"id": 3800000000000000001, "done": true, "by": null, "ref": "a=b", "n": "7"}, "labels": [{"name": "bug"}]}`)
	for typed, holds := range map[string]bool{
		"run.id=3800000000000000001": true, "run.id=3800000000000000000": false, "run.done=true": true, "run.by=null": true,
		"run.absent=": false, "run.absent=null": false, "run.ref=a=b": true, `.run.ref == "a=b"`: true, "run.n=7": true,
		"labels.0.name=bug": true, "labels[0].name=bug": true, "labels.#=1": false, "r*.done=true": false, "@this.run.done=true": false,
		"run.id!=3800000000000000000": true, "run.id!=3800000000000000001": false, `.run.ref != "a=b"`: false, "run.done!==true": false,
		"labels[0].name!=bug": false, "run.absent!=1": true, "run.n=!8": false,
	} {
		condition, err := ParseCondition(typed)
		want.NoError(t, err)
		want.Equal(t, typed, condition.holds(payload), holds)
	}
	for _, typed := range []string{"", "run.id", "=1", "run..id=1", "!=1", "run.id>=1", "run.id!!=1", "run.id<>1", "labels[].name=bug"} {
		_, err := ParseCondition(typed)
		want.Error(t, err, "write PATH=VALUE")
	}
}

// FuzzCondition holds that a key is only ever a key: it finds its own value, and nothing in another document.
func FuzzCondition(f *testing.F) {
	f.Add("id", "1")
	f.Add("@pretty|#(a)", "*")
	f.Fuzz(func(t *testing.T, key, value string) {
		condition, err := ParseCondition(key + "=" + value)
		if err != nil {
			return
		}
		want.Equal(t, "holds for an empty payload", condition.holds([]byte(`{}`)), condition.negated)
		if plain := strings.TrimSpace(strings.ToValidUTF8(key, "")) == key && !strings.ContainsAny(key, ".=[!") &&
			strings.Trim(strings.TrimSpace(strings.ToValidUTF8(value, "")), "=") == value; plain {
			payload, err := json.Marshal(map[string]string{key: value})
			want.NoError(t, err)
			want.Equal(t, "holds for "+string(payload), condition.holds(payload), true)
		}
	})
}
