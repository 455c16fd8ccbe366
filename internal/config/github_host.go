package config

import (
	"cmp"
	"fmt"
	"net/url"
	"os"
	"os/exec"
	"regexp"
	"slices"
	"strings"

	"github.com/cli/go-gh/v2/pkg/auth"
	ghconfig "github.com/cli/go-gh/v2/pkg/config"
	"github.com/cli/go-gh/v2/pkg/ssh"

	"github.com/hookmend/hookmend/internal/usage"
)

const dotComHost = "github.com"

// ghVariables are those with which gh is pointed at another GitHub.
type ghVariables struct{ host, enterpriseToken string }

func readGHVariables(getenv func(string) string) ghVariables {
	host := strings.TrimPrefix(strings.ToLower(strings.TrimSpace(getenv("GH_HOST"))), "https://")
	return ghVariables{
		host:            auth.NormalizeHostname(strings.TrimRight(host, "/")),
		enterpriseToken: strings.TrimSpace(cmp.Or(getenv("GH_ENTERPRISE_TOKEN"), getenv("GITHUB_ENTERPRISE_TOKEN"))),
	}
}

var (
	hostShape = regexp.MustCompile(`^\w[\w.-]*(:\d+)?$`)
	// dotComAlias matches what people call github.com in ssh's configuration, such as github.com-work.
	dotComAlias = regexp.MustCompile(`^github\.com[-_]`)
)

// webHost is gh's name for the GitHub that an address is on. It is empty if the address does not tell.
func webHost(host usage.Host) string {
	name := host.Name
	if host.OverSSH {
		if !hostShape.MatchString(name) {
			return ""
		}
		// This only reads ssh's configuration.
		name = ssh.NewTranslator().Translate(&url.URL{Scheme: "ssh", Host: name}).Hostname()
		if !strings.Contains(name, ".") || dotComAlias.MatchString(name) {
			return ""
		}
	}
	return auth.NormalizeHostname(name)
}

// apiHost is gh's name for the GitHub behind the API.
func (g *GitHub) apiHost() string {
	u, err := url.Parse(g.APIURL)
	if err != nil {
		return ""
	}
	return auth.NormalizeHostname(u.Host)
}

func isSameHost(a, b string) bool {
	return (&url.URL{Host: a}).Hostname() == (&url.URL{Host: b}).Hostname()
}

// IsGHHost reports whether GH_HOST names a host.
func (src Sources) IsGHHost(host usage.Host) bool {
	chosen := readGHVariables(src.Getenv).host
	return chosen != "" && isSameHost(webHost(host), chosen)
}

// followGHHost goes where GH_HOST says, unless the API was chosen or, as with gh, an address that was given is on github.com.
func (g *GitHub) followGHHost(s *settings, named []usage.Host) error {
	if g.gh.host == "" || g.gh.host == dotComHost {
		return nil
	}
	// Every workflow on github.com has GITHUB_API_URL, so that is nobody's choice.
	isChosen := s.isGiven("api-url") && (s.given["api-url"].place != "GITHUB_API_URL" || g.apiHost() != dotComHost)
	namesDotCom := slices.ContainsFunc(named, func(host usage.Host) bool { return webHost(host) == dotComHost })
	if !isChosen && !namesDotCom {
		if !hostShape.MatchString(g.gh.host) {
			return usage.Errorf("GH_HOST: write the host's name alone, such as github.example.com")
		}
		g.followsGHHost = true
		g.APIURL = "https://" + g.gh.host + "/api/v3"
		if auth.IsTenancy(g.gh.host) {
			g.APIURL = "https://api." + g.gh.host
		}
	}
	if g.apiHost() != g.gh.host || !auth.IsEnterprise(g.gh.host) || s.given["token"].level.isInFile() {
		return nil
	}
	// To gh, GH_TOKEN is github.com's. So on Enterprise Server it is the last resort.
	g.prefersLogin = g.followsGHHost && g.gh.enterpriseToken == "" && !g.app.given() && g.tokenFile == ""
	g.token = cmp.Or(g.gh.enterpriseToken, g.token)
	return nil
}

// CheckHost refuses an address on one GitHub where the calls, and so that GitHub's token, would go to another.
// An --api-url other than github.com's is taken on trust, since it may be a proxy's.
func (g *GitHub) CheckHost(named usage.Host) error {
	asked := g.apiHost()
	if asked != dotComHost && !g.followsGHHost {
		return nil
	}
	if host := webHost(named); host != "" && !isSameHost(host, asked) {
		return fmt.Errorf("%s is not %s: give its --api-url (https://HOST/api/v3, or https://api.NAME.ghe.com)", host, asked)
	}
	return nil
}

// useLoginIfNoCredential takes the token of gh's login to the API's host, if there is no other credential.
func (g *GitHub) useLoginIfNoCredential() {
	if g.HasCredential() && !g.prefersLogin {
		return
	}
	host := g.apiHost()
	if token := tokenOfLogin(host); token != "" {
		g.token = token
		g.LoginHost = host
	} else if auth.IsEnterprise(host) && slices.Contains(auth.KnownHosts(), host) {
		g.token = cmp.Or(g.gh.enterpriseToken, g.token)
	}
}

// tokenOfLogin asks gh's file, and then its keyring.
// gh's own look-up would answer with GH_ENTERPRISE_TOKEN for any host, and that may be another host's.
func tokenOfLogin(host string) string {
	if logins, err := ghconfig.Read(nil); err == nil {
		if token, _ := logins.Get([]string{"hosts", host, "oauth_token"}); token != "" {
			return token
		}
	}
	gh := exec.Command(cmp.Or(os.Getenv("GH_PATH"), "gh"), "auth", "token", "--secure-storage", "--hostname", host) //nolint:gosec // the user names their own gh, and no shell is used
	gh.Env = append(os.Environ(), "GH_TOKEN=", "GITHUB_TOKEN=", "GH_ENTERPRISE_TOKEN=", "GITHUB_ENTERPRISE_TOKEN=")
	token, err := gh.Output()
	if err != nil {
		return "" // gh is not installed, or has no such login
	}
	return strings.TrimSpace(string(token))
}
