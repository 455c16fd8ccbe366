package launch

import (
	"encoding/pem"
	"io"
	"log"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
)

// GH returns the real gh, with its files in a folder, and an Enterprise Server on loopback that api answers for. stop ends that server.
func GH(folder, token string, api http.Handler) (gh Binary, stop func(), err error) {
	front := httptest.NewUnstartedServer(api)
	front.Config.ErrorLog = log.New(io.Discard, "", 0) // gh exits in the middle of a spare handshake
	front.StartTLS()
	deadEnd := httptest.NewServer(http.NotFoundHandler()) // for anything that gh sends to another host
	authority := filepath.Join(folder, "authority.pem")
	err = os.WriteFile(authority, pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: front.Certificate().Raw}), 0o600)
	gh = Binary{Path: "gh"}.With(
		"HOME="+folder, "GH_CONFIG_DIR="+folder, "XDG_CACHE_HOME="+folder, "XDG_STATE_HOME="+folder, "SSL_CERT_FILE="+authority,
		"GH_HOST="+front.Listener.Addr().String(), "GH_ENTERPRISE_TOKEN="+token,
		"HTTPS_PROXY="+deadEnd.URL, "HTTP_PROXY="+deadEnd.URL, "NO_PROXY=", "no_proxy=", "GH_NO_UPDATE_NOTIFIER=1", "DO_NOT_TRACK=1")
	return gh, func() { front.Close(); deadEnd.Close() }, err
}
