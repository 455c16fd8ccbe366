package config

import (
	"cmp"
	"errors"
	"log/slog"
	"regexp"
	"strconv"
	"strings"
	"unicode"

	"github.com/hookmend/hookmend/ghapi"
	"github.com/hookmend/hookmend/internal/usage"
)

// GitHub says where GitHub is, who we are to it, and how hard it may be used.
type GitHub struct {
	APIURL  string
	Rate    Rate
	Reserve int
	// LoginHost is set if the token is that of gh's login to this host.
	LoginHost string

	token, tokenFile string
	key, keyFile     string
	app              appName
	installationID   int64

	gh ghVariables
	// followsGHHost is set if APIURL comes from GH_HOST. prefersLogin is set if the token may then be another host's.
	followsGHHost, prefersLogin bool
}

// identitySettings say who we are. The level that has one of them supplies the whole credential.
var identitySettings = []string{"token", "token-file", "app-id", "private-key", "private-key-file"}

func (g *GitHub) define(s *settings) {
	g.Rate = ghapi.DefaultRate
	s.with(traits{role: reachesGitHub, variables: []string{"HOOKMEND_API_URL", "GITHUB_API_URL"}}).StringVar(&g.APIURL, "api-url", "", "the API's `URL`, used as given (default GITHUB_API_URL or that of GH_HOST, else "+ghapi.DotCom+")")
	s.with(traits{role: credential, secret: true, variables: []string{"GH_TOKEN", "GITHUB_TOKEN"}}).StringVar(&g.token, "token", "", "the GitHub `token`")
	s.with(traits{role: credential, path: filePath}).StringVar(&g.tokenFile, "token-file", "", "`file` with a token, in place of GH_TOKEN or GITHUB_TOKEN")
	s.with(traits{role: credential}).Var(&g.app, "app-id", "act as the GitHub App with this `id`: its number or its client ID")
	s.with(traits{role: credential, secret: true}).StringVar(&g.key, "private-key", "", "the App's private `key`, as PEM or in base64")
	s.with(traits{role: credential, path: filePath}).StringVar(&g.keyFile, "private-key-file", "", "`file` with the App's private key, in place of HOOKMEND_PRIVATE_KEY")
	s.with(traits{role: credential}).Int64Var(&g.installationID, "installation-id", 0, "the App's installation `id` (default: looked up)")
	flags := s.with(traits{role: reachesGitHub})
	flags.Var(&g.Rate, "rate", "redelivery requests a second for each credential; unlimited turns all pacing off")
	flags.IntVar(&g.Reserve, "reserve", ghapi.DefaultReserve, "`percent` of the hourly quota to leave for the credential's other users")
}

func (g *GitHub) check(s *settings) error {
	g.APIURL = cmp.Or(strings.TrimSpace(g.APIURL), ghapi.DotCom)
	u, err := usage.ParseURL("--api-url", g.APIURL)
	switch {
	case err != nil:
		return s.invalid("api-url", err)
	case u.User != nil || u.RawQuery != "":
		return s.invalidf("api-url", "--api-url takes no credentials or query: a token goes in GH_TOKEN, GITHUB_TOKEN or --token-file")
	case g.Reserve < 0 || g.Reserve > 99:
		return s.invalidf("reserve", "--reserve is a percentage from 0 to 99")
	}
	return g.checkCredential(s)
}

func (g *GitHub) checkCredential(s *settings) error {
	inFile := func(name string) bool { return s.given[name].level.isInFile() }
	switch {
	case g.app.given() && g.tokenFile != "":
		return s.invalidf("token-file", "give --app-id or --token-file, not both")
	case inFile("token") && (g.app.given() || g.tokenFile != ""):
		return s.invalidf("token", "give one of token, token-file and app-id")
	case inFile("app-id") && g.key+g.keyFile == "":
		return s.invalidf("app-id", "a credential comes whole from one place, so put private-key-file or private-key beside this")
	case inFile("private-key") && !g.app.given(), inFile("private-key-file") && !g.app.given():
		return s.invalidf("", "a credential comes whole from one place, so put app-id beside the private key")
	case !g.app.given() && (g.keyFile != "" || g.installationID != 0):
		return s.invalidf("installation-id", "an App needs --app-id: the number or the client ID on the App's settings page")
	}
	return nil
}

// HasCredential reports whether a token or an App was given, for a command that can do without.
func (g *GitHub) HasCredential() bool { return g.app.given() || g.token != "" || g.tokenFile != "" }

func (g *GitHub) isEnterpriseServer() bool {
	return strings.HasSuffix(strings.TrimRight(g.APIURL, "/"), "/api/v3")
}

// Credentials reads the secrets afresh, so that a process which keeps running picks up rotated ones. It makes no call.
func (g *GitHub) Credentials(session *ghapi.Session, log *slog.Logger) (*ghapi.Credentials, error) {
	api := ghapi.Config{APIURL: g.APIURL, Rate: cmp.Or(float64(g.Rate), ghapi.Off), Reserve: cmp.Or(g.Reserve, ghapi.Off), Log: log, Session: session, IsLoginOfGh: g.LoginHost != ""}
	if !g.app.given() {
		token, err := g.readToken()
		if err != nil {
			return nil, err
		}
		return ghapi.Token(api, token)
	}
	key, err := g.readKey()
	if err != nil {
		return nil, err
	}
	if g.app.clientID != "" {
		return ghapi.AppWithClientID(api, g.app.clientID, g.installationID, []byte(key))
	}
	return ghapi.App(api, g.app.number, g.installationID, []byte(key))
}

// Unavailable stands in for credentials that could not be read, so that a run can still mark its hooks as unreadable.
func (g *GitHub) Unavailable(cause error) (*ghapi.Credentials, error) {
	return ghapi.Unavailable(ghapi.Config{APIURL: g.APIURL}, g.app.number, cause)
}

func (g *GitHub) readKey() (string, error) {
	if g.keyFile != "" {
		return ReadSecret("private-key-file", g.keyFile)
	}
	if g.key == "" {
		return "", errors.New("no private key for the App: give --private-key-file, or set HOOKMEND_PRIVATE_KEY")
	}
	return g.key, nil
}

func (g *GitHub) readToken() (token string, err error) {
	token = g.token
	if g.tokenFile != "" {
		token, err = ReadSecret("token-file", g.tokenFile)
	}
	switch {
	case err != nil:
		return "", err
	case token == "":
		return "", errors.New("no token: set GH_TOKEN or GITHUB_TOKEN, or give --token-file or --app-id")
	case strings.ContainsFunc(token, func(r rune) bool { return r <= ' ' || r >= unicode.MaxASCII }):
		return "", errors.New("the token has spaces, line breaks or odd characters in it: give the token alone")
	}
	return token, nil
}

// appName is the value of --app-id: one of the two names on an App's settings page.
type appName struct {
	number   int64
	clientID string
}

var clientIDShape = regexp.MustCompile(`^Iv[0-9A-Za-z.]+$`)

func (a *appName) given() bool { return *a != appName{} }

func (*appName) Type() string { return "id" }

func (a *appName) String() string {
	if a.number != 0 {
		return strconv.FormatInt(a.number, 10)
	}
	return a.clientID
}

func (a *appName) Set(value string) error {
	value = strings.TrimSpace(value)
	if clientIDShape.MatchString(value) {
		*a = appName{clientID: value}
		return nil
	}
	number, err := strconv.ParseInt(value, 0, 64)
	if err != nil || number < 0 {
		return errors.New("write the App ID or the client ID (Iv...) from the App's settings page")
	}
	*a = appName{number: number}
	return nil
}
