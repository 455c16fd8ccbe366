package main

import (
	"cmp"
	"errors"
	"log/slog"
	"strings"
	"unicode"

	"github.com/spf13/pflag"

	"github.com/hookmend/hookmend/ghapi"
)

// githubFlags say where GitHub is, who we are to it, and how hard it may be used.
type githubFlags struct {
	apiURL                string
	tokenFile, keyFile    string
	appID, installationID int64
	rate                  rateValue
	reserve               int
}

func (g *githubFlags) register(flags *pflag.FlagSet) {
	g.rate = 1
	flags.StringVar(&g.apiURL, "api-url", "", "the API's `URL`, used as given (default GITHUB_API_URL, else "+ghapi.DotCom+")")
	flags.StringVar(&g.tokenFile, "token-file", "", "`file` with a token, in place of GH_TOKEN or GITHUB_TOKEN")
	flags.Int64Var(&g.appID, "app-id", 0, "act as the GitHub App with this `id`")
	flags.StringVar(&g.keyFile, "private-key-file", "", "`file` with the App's private key, in place of HOOKMEND_PRIVATE_KEY")
	flags.Int64Var(&g.installationID, "installation-id", 0, "the App's installation `id` (default: looked up)")
	flags.Var(&g.rate, "rate", "redelivery requests a second for each credential; unlimited turns all pacing off")
	flags.IntVar(&g.reserve, "reserve", 20, "`percent` of the hourly quota to leave for the credential's other users")
}

func (g *githubFlags) check(getenv func(string) string) error {
	g.apiURL = cmp.Or(strings.TrimSpace(g.apiURL), strings.TrimSpace(getenv("GITHUB_API_URL")), ghapi.DotCom)
	switch u, err := parseURL("--api-url", g.apiURL); {
	case err != nil:
		return err
	case u.User != nil || u.RawQuery != "":
		return usagef("--api-url takes no credentials or query: a token goes in GH_TOKEN, GITHUB_TOKEN or --token-file")
	case g.reserve < 0 || g.reserve > 99:
		return usagef("--reserve is a percentage from 0 to 99")
	case g.appID != 0 && g.tokenFile != "":
		return usagef("give --app-id or --token-file, not both")
	case g.appID <= 0 && (g.keyFile != "" || g.installationID != 0 || g.appID < 0):
		return usagef("an App needs --app-id: the number on the App's settings page")
	}
	return nil
}

func (g *githubFlags) enterpriseServer() bool {
	return strings.HasSuffix(strings.TrimRight(g.apiURL, "/"), "/api/v3")
}

// credentials reads the secrets afresh, so that a process which keeps running picks up rotated ones.
func (g *githubFlags) credentials(getenv func(string) string, log *slog.Logger) (_ *ghapi.Credentials, err error) {
	config := ghapi.Config{APIURL: g.apiURL, Rate: float64(g.rate), Reserve: g.reserve, Log: log}
	if g.appID != 0 {
		key := strings.ReplaceAll(strings.TrimSpace(getenv("HOOKMEND_PRIVATE_KEY")), `\n`, "\n") // as .env files hold it
		if g.keyFile != "" {
			key, err = readSecret("private-key-file", g.keyFile)
		}
		if key == "" {
			return nil, cmp.Or(err, errors.New("no private key for the App: give --private-key-file, or set HOOKMEND_PRIVATE_KEY"))
		}
		return ghapi.App(config, g.appID, g.installationID, []byte(key))
	}
	token := cmp.Or(strings.TrimSpace(getenv("GH_TOKEN")), strings.TrimSpace(getenv("GITHUB_TOKEN")))
	if g.tokenFile != "" {
		token, err = readSecret("token-file", g.tokenFile)
	}
	if token == "" {
		return nil, cmp.Or(err, errors.New("no token: set GH_TOKEN or GITHUB_TOKEN, or give --token-file or --app-id"))
	} else if strings.ContainsFunc(token, func(r rune) bool { return r <= ' ' || r >= unicode.MaxASCII }) {
		return nil, errors.New("the token has spaces, line breaks or odd characters in it: give the token alone")
	}
	return ghapi.Token(config, token)
}
