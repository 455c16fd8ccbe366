package config

import (
	"net/url"
	"strings"

	"github.com/cli/go-gh/v2/pkg/auth"
)

// useLoginIfNoCredential takes the token of gh's login to the API's host, if there is no other credential.
func (g *GitHub) useLoginIfNoCredential() {
	if g.HasCredential() {
		return
	}
	host := loginHost(g.APIURL)
	token, source := auth.TokenForHost(host)
	// gh would also send GH_ENTERPRISE_TOKEN to any host. That is no login to this one.
	if token != "" && !strings.HasSuffix(source, "_TOKEN") {
		g.token = token
		g.LoginHost = host
	}
}

// loginHost is gh's name for the GitHub behind an API.
func loginHost(apiURL string) string {
	u, err := url.Parse(apiURL)
	if err != nil {
		return ""
	}
	host := strings.ToLower(u.Host)
	if host == "api.github.com" || strings.HasSuffix(host, ".ghe.com") {
		return strings.TrimPrefix(host, "api.")
	}
	return host
}
