package httpsend_test

import (
	"fmt"
	"net/http"
	"net/http/httptest"
	"net/url"
	"strings"
	"testing"

	"github.com/hookmend/hookmend/internal/answer"
	"github.com/hookmend/hookmend/internal/httpsend"
	"github.com/hookmend/hookmend/internal/testkit/want"
)

func TestAnErrorShowsTheStartOfTheAnswerWithoutSecrets(t *testing.T) {
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		w.WriteHeader(http.StatusBadRequest)
		_, password, _ := r.BasicAuth()
		//nolint:gosec // quoting the request is what this server is for
		fmt.Fprintf(w, "invalid_payload\r\n\x1b[2J\xff at %s for HUSH-key, %s; see https://example.com/HUSH %s",
			r.URL.RequestURI(), password, strings.Repeat("x", 100_000))
	}))
	defer server.Close()
	target := strings.Replace(server.URL, "://", "://user:HUSH-password@", 1) + "/services/HUSH%20path?token=HUSH-query"

	err := httpsend.Sender{}.Send(t.Context(), http.MethodPost, target, httpsend.Message{Secrets: []string{"", "HUSH-key"}}).Err
	want.Error(t, err, "answered 400 Bad Request: invalid_payload [2J")
	want.NoText(t, err.Error(), "HUSH", "\x1b", "\n", "\xff")
	want.Between(t, "length", len([]rune(err.Error())), 200, 230)

	err = httpsend.Sender{}.Send(t.Context(), http.MethodPost, target, httpsend.Message{PrivateAnswer: true}).Err
	want.Equal(t, "a private answer", err.Error(), "answered 400 Bad Request")
}

func TestHangingUpIsNotAFailureToConnect(t *testing.T) {
	server := httptest.NewServer(http.HandlerFunc(func(http.ResponseWriter, *http.Request) { panic(http.ErrAbortHandler) }))
	kind := func() answer.Kind {
		return answer.Classify(httpsend.Sender{}.Send(t.Context(), http.MethodPost, server.URL, httpsend.Message{}).Answer, nil)
	}
	want.Equal(t, "a handler that crashes", kind(), answer.Refused)
	server.Close()
	want.Equal(t, "nobody listening", kind(), answer.Unavailable)
}

func TestAnExcerptHidesTheReceiversOwnGitHubToken(t *testing.T) {
	for _, prefix := range []string{"ghp_", "gho_", "ghu_", "ghs_", "ghr_", "github_pat_11_"} {
		body := "401 with token=" + prefix + strings.Repeat("HUSH", 9) + ", giving up"
		want.Equal(t, prefix, httpsend.Excerpt([]byte(body), &url.URL{}, nil), "401 with token=…, giving up")
	}
}

func TestAnExcerptHidesASecretThatIsEscapedOrQuotedInPart(t *testing.T) {
	secrets := []string{"HUSHone/HUSHtwo+HUSHthree=", "theme=dark; session=HUSHcookie", "Basic Ym90OkhVU0g="}
	for _, quoted := range []string{
		`HUSHone\/HUSHtwo+HUSHthree=`,
		`HUSHone%2FHUSHtwo%2BHUSHthree%3D`,
		`HUSHone&#x2F;HUSHtwo&#43;HUSHthree=`,
		"HUSHcookie",
		"bot:HUSH",
	} {
		excerpt := httpsend.Excerpt([]byte("wrong key "+quoted+" on a dark day"), &url.URL{}, secrets)
		want.NoText(t, excerpt, "HUSH")
		want.Text(t, excerpt, "wrong key ", " on a dark day")
	}
}

func TestAnExcerptHidesItsOwnPathHoweverThatIsQuoted(t *testing.T) {
	from := &url.URL{Scheme: "https", Host: "chat.example", Path: "/hook/bot7:HUSHaB3dE5fG7hJ9kL1"}
	for _, quoted := range []string{"%2Fhook%2Fbot7%3AHUSHaB3dE5fG7hJ9kL1", "bot7&#58;HUSHaB3dE5fG7hJ9kL1", "bot7:HUSHaB3dE5...", "hushab3de5fg7hj9kl1"} {
		excerpt := httpsend.Excerpt([]byte("unknown key "+quoted+" in request"), from, nil)
		want.NoText(t, strings.ToUpper(excerpt), "HUSH")
		want.Text(t, excerpt, "unknown key ", " in request")
	}
}
