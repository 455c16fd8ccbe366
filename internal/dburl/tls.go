package dburl

import (
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strings"

	"github.com/tidwall/gjson"
)

// tlsMode is how much a connection demands. Each demands more than the one before.
type tlsMode int

const (
	tlsUnset tlsMode = iota
	tlsOff
	tlsAllowed
	tlsPreferred
	tlsRequired
	tlsVerifyCA
	tlsVerifyFull
)

// tlsModes holds the folded names that clients give to the modes.
var tlsModes = map[string]tlsMode{
	"disable": tlsOff, "disabled": tlsOff, "none": tlsOff, "false": tlsOff, "0": tlsOff, "off": tlsOff, "no": tlsOff,
	"allow":  tlsAllowed,
	"prefer": tlsPreferred, "preferred": tlsPreferred,
	"require": tlsRequired, "required": tlsRequired, "skipverify": tlsRequired, "noverify": tlsRequired, "trust": tlsRequired,
	"verifyca":   tlsVerifyCA,
	"verifyfull": tlsVerifyFull, "verifyidentity": tlsVerifyFull, "true": tlsVerifyFull,
}

// tlsSwitches holds the options that are true or false, with the mode that true demands.
var tlsSwitches = map[string]tlsMode{
	"requiressl": tlsRequired, "usessl": tlsRequired, "encrypt": tlsRequired,
	"verifyservercertificate": tlsVerifyCA, "sslverifycert": tlsVerifyCA,
	"rejectunauthorized": tlsVerifyFull, "sslverifyidentity": tlsVerifyFull, "sslverifyservercert": tlsVerifyFull,
	"sslverify": tlsVerifyFull, "sslcheckhostname": tlsVerifyFull,
}

var (
	// aboutSecurity matches the folded name of an option that must not be ignored.
	aboutSecurity = regexp.MustCompile(`ssl|tls|cert|crypt|secure|verify|truststore|keystore|cipher|^ca$|^key$|^pfx$|^require|^gssenc|^channelbinding`)
	tlsVersion    = regexp.MustCompile(`1\.[0-3]`)
)

// systemRoots, in place of a CA's file, stands for the CAs that the operating system trusts.
const systemRoots = "system"

// tlsRequest is what a URL's options ask of TLS, in whichever client's words.
type tlsRequest struct {
	mode       tlsMode // named by sslmode or the like
	least      tlsMode // demanded by other options
	switchedOn bool    // by ssl=true, which checks the certificate unless another option says how
	off        bool
	trustAny   bool // an option says not to check the certificate
	prisma     bool

	ca, cert, key          string // paths
	minVersion, maxVersion string // such as 1.2
}

// readTLS takes the TLS options out of a URL's options, and returns the others.
func readTLS(options []option) (request tlsRequest, others []option, err error) {
	for _, o := range options {
		known, err := request.read(o)
		if err != nil {
			return request, nil, err
		}
		// A value such as verify-full gives away a misspelt sslmode.
		namesMode := tlsModes[fold(o.value)] >= tlsRequired && fold(o.value) != "true"
		switch {
		case known:
		case aboutSecurity.MatchString(fold(o.name)), namesMode && strings.HasSuffix(fold(o.name), "mode"):
			return request, nil, unsupported(o)
		default:
			others = append(others, o)
		}
	}
	if request.ca == systemRoots {
		request.least = tlsVerifyFull
	}
	if request.mode == tlsUnset && request.hasSettings() {
		request.least = max(request.least, tlsRequired)
	}
	if request.off && (request.switchedOn || max(request.mode, request.least) >= tlsRequired) {
		return request, nil, errors.New("the URL's options turn TLS both off and on; keep one of them")
	}
	return request, others, nil
}

func unsupported(o option) error {
	return fmt.Errorf("the URL's option %.40q cannot be honoured, and is not safe to ignore; "+
		"use sslmode=verify-full in its place, with sslrootcert, sslcert and sslkey for PEM files", o.name)
}

// read reports whether it knows an option.
func (r *tlsRequest) read(o option) (known bool, err error) {
	name, value := fold(o.name), fold(o.value)
	if demand, isSwitch := tlsSwitches[name]; isSwitch {
		r.readSwitch(name, demand, tlsModes[value] != tlsOff)
		return true, nil
	}
	switch name {
	case "ssl", "tls":
		return true, r.readShorthand(o)
	case "sslmode", "tlsmode":
		if tlsModes[value] == tlsUnset {
			return true, fmt.Errorf("the URL's option %q must be disable, prefer, require, verify-ca or verify-full", o.name)
		}
		r.setMode(tlsModes[value])
	case "sslaccept":
		r.prisma = true
		r.readSwitch(name, tlsVerifyFull, value != "acceptinvalidcerts")
	case "trustservercertificate":
		r.trustAny = r.trustAny || tlsModes[value] != tlsOff
	case "sslfactory":
		r.trustAny = true
		return strings.HasSuffix(value, ".nonvalidatingfactory"), nil
	case "channelbinding", "gssencmode":
		// Neither driver can do these, which is fine unless they are required.
		return tlsModes[value] == tlsOff || tlsModes[value] == tlsPreferred, nil
	case "ssldisabled":
		if tlsModes[value] != tlsOff {
			r.setMode(tlsOff)
		}
	case "sslcompression":
		return tlsModes[value] == tlsOff, nil
	default:
		return r.readSetting(name, o.value), nil
	}
	return true, nil
}

func (r *tlsRequest) setMode(mode tlsMode) {
	r.mode = max(r.mode, mode)
	r.off = r.off || mode == tlsOff
}

func (r *tlsRequest) readSwitch(name string, demand tlsMode, on bool) {
	switch {
	case on:
		r.least = max(r.least, demand)
	case demand >= tlsVerifyCA:
		r.trustAny = true
	case name != "requiressl":
		r.setMode(tlsOff)
	}
}

// readShorthand reads ssl= and tls=, which hold a mode, a yes, or for Node a JSON object of more options.
func (r *tlsRequest) readShorthand(o option) error {
	mode := tlsModes[fold(o.value)]
	if mode != tlsUnset && fold(o.value) != "true" {
		r.setMode(mode)
		return nil
	}
	r.switchedOn = true
	for name, value := range gjson.Parse(o.value).Map() {
		inner := option{name: name, value: value.String()}
		known, err := r.read(inner)
		if err != nil || !known {
			return unsupported(inner)
		}
	}
	return nil
}

// readSetting reads the options that name a file or a version.
func (r *tlsRequest) readSetting(name, value string) (known bool) {
	versions := tlsVersion.FindAllString(value, -1)
	switch name {
	case "sslrootcert", "sslca", "serversslcert", "rootcertificate", "cacertificatefile":
		r.ca = value
	case "sslcert", "sslcertificate":
		r.cert = value
	case "sslkey":
		r.key = value
	case "sslminprotocolversion", "minversion":
		r.minVersion = tlsVersion.FindString(value)
		return r.minVersion != ""
	case "sslmaxprotocolversion", "maxversion":
		r.maxVersion = tlsVersion.FindString(value)
		return r.maxVersion != ""
	case "tlsversion", "tlsversions", "enabledtlsprotocols", "enabledsslprotocolsuites":
		if len(versions) == 0 {
			return false
		}
		r.minVersion, r.maxVersion = slices.Min(versions), slices.Max(versions)
	default:
		return false
	}
	return true
}

// hasSettings reports whether a file or a version is named, which would mean nothing without TLS.
func (r *tlsRequest) hasSettings() bool {
	return r.ca != "" || r.cert != "" || r.key != "" || r.minVersion != ""
}

// takeCertAsCA follows Prisma, whose sslcert is the server's CA. A client's certificate would come with a key.
func (r *tlsRequest) takeCertAsCA() {
	if r.key == "" && r.ca == "" {
		r.ca, r.cert = r.cert, ""
	}
}

// resolve returns the mode to connect with. inherited comes from a variable or a service file, if either sets one.
func (r *tlsRequest) resolve(inherited tlsMode) tlsMode {
	mode := r.mode
	if mode == tlsUnset {
		mode = max(inherited, r.impliedMode(inherited))
	}
	if r.switchedOn {
		mode = max(mode, tlsRequired)
	}
	mode = max(mode, r.least)
	switch {
	case r.ca == systemRoots:
		return tlsVerifyFull // anyone can get a certificate from a public CA, so the name must match
	case r.ca != "" && mode == tlsRequired && !r.trustAny:
		return tlsVerifyCA
	}
	return mode
}

// impliedMode is for a URL that names no mode.
func (r *tlsRequest) impliedMode(inherited tlsMode) tlsMode {
	switch {
	case r.switchedOn && !r.trustAny:
		return tlsVerifyFull
	case inherited != tlsUnset:
		return inherited
	case r.hasSettings():
		return tlsRequired
	}
	return tlsPreferred // as psql and mysql do
}
