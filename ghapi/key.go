package ghapi

import (
	"crypto/rsa"
	"encoding/base64"
	"errors"
	"regexp"
	"strings"

	"github.com/golang-jwt/jwt/v4"
)

var pemBlock = regexp.MustCompile(`(?s)(-----BEGIN [A-Z ]*PRIVATE KEY-----)(.*?)(-----END [A-Z ]*PRIVATE KEY-----)`)

// parsePrivateKey reads a key in the forms that variables hold it in: PEM, whose
// line breaks may have become spaces or a written \n, or the whole file in base64.
func parsePrivateKey(given []byte) (*rsa.PrivateKey, error) {
	pem := strings.Trim(strings.TrimSpace(string(given)), `"'`)
	decoded, err := base64.StdEncoding.DecodeString(withoutLineBreaks(pem))
	if err == nil {
		pem = string(decoded)
	}
	if parts := pemBlock.FindStringSubmatch(pem); parts != nil {
		pem = parts[1] + "\n" + withoutLineBreaks(parts[2]) + "\n" + parts[3]
	}
	key, err := jwt.ParseRSAPrivateKeyFromPEM([]byte(pem))
	if err != nil {
		return nil, errors.New("the private key is not an unencrypted RSA key in PEM form: use the .pem file from the App's settings, as it is or in base64")
	}
	return key, nil
}

// withoutLineBreaks removes white space, and each written \r or \n.
func withoutLineBreaks(s string) string {
	s = strings.NewReplacer(`\r`, "", `\n`, "").Replace(s)
	return strings.Join(strings.Fields(s), "")
}
