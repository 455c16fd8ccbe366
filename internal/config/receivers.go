package config

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/hookmend/hookmend/internal/base/usage"
	"github.com/hookmend/hookmend/internal/replay"
	"github.com/hookmend/hookmend/reconciler"
)

// defaultEvery is how often run starts a receiver's pass, unless the file says otherwise.
const defaultEvery = 5 * time.Minute

// Purpose is what a command wants receivers for. It decides which settings count.
type Purpose int

const (
	// ForReconcile runs each receiver once, unless a flag or a variable says --every.
	ForReconcile Purpose = iota
	// ForRun runs each receiver on the schedule that the file gives it.
	ForRun
	// ForDoctor wants all that the file says.
	ForDoctor
	// ForConsole makes only runs by hand, which tell no watcher and have no schedule.
	ForConsole
)

// Receivers is the receivers of one command. Close must follow.
type Receivers []*Receiver

// Close closes each receiver.
func (rs Receivers) Close() {
	for _, r := range rs {
		r.Close()
	}
}

// Receivers returns the named receivers of the file, or with no names all of them. Without a file it returns
// the one that the flags describe, and does so even with an error, so that a schedule's watchers can be told of it.
func (src Sources) Receivers(purpose Purpose, names []string) (Receivers, error) {
	if src.File == nil {
		if len(names) > 0 {
			return nil, usage.Errorf("--receiver needs --config: named receivers exist only in a file")
		}
		r, err := src.unnamedReceiver()
		return Receivers{r}, err
	}
	sections, err := src.File.chooseReceivers(names)
	if err != nil {
		return nil, err
	}
	var (
		receivers Receivers
		mistakes  []error
	)
	for _, own := range sections {
		r, err := src.namedReceiver(purpose, own)
		if r != nil {
			receivers = append(receivers, r)
		}
		mistakes = append(mistakes, err)
	}
	if err := joinDistinct(mistakes); err != nil {
		receivers.Close()
		return nil, usage.Mark(err)
	}
	if len(receivers) == 0 && len(sections) > 0 {
		return nil, usage.Errorf("no receiver in %s has those hooks: with a file, the flags that choose hooks only narrow", src.File.name)
	}
	if len(receivers) == 0 && (purpose == ForReconcile || !src.File.HasInbox()) {
		return nil, usage.Errorf("%s has no receivers", src.File.name)
	}
	return receivers, nil
}

// joinDistinct tells a mistake in defaults once, and not for each receiver.
func joinDistinct(errs []error) error {
	joined := errors.Join(errs...)
	if joined == nil {
		return nil
	}
	var lines []string
	for _, line := range strings.Split(joined.Error(), "\n") {
		if !slices.Contains(lines, line) {
			lines = append(lines, line)
		}
	}
	return errors.New(strings.Join(lines, "\n"))
}

// CheckReceiverNames refuses a name that the file lacks.
func (f *File) CheckReceiverNames(names []string) error {
	known := f.ReceiverNames()
	for _, name := range names {
		if !slices.Contains(known, strings.TrimSpace(name)) {
			return usage.Errorf("--receiver: %s has no receiver %.63q; it has: %s", f.name, name, strings.Join(known, ", "))
		}
	}
	return nil
}

func (f *File) chooseReceivers(names []string) ([]section, error) {
	if len(names) == 0 {
		return f.receivers, nil
	}
	notNamed := func(s section) bool {
		return !slices.ContainsFunc(names, func(name string) bool { return strings.TrimSpace(name) == s.name })
	}
	return slices.DeleteFunc(slices.Clone(f.receivers), notNamed), f.CheckReceiverNames(names)
}

func (src Sources) unnamedReceiver() (*Receiver, error) {
	s := newReceiverSettings()
	r := s.receiver
	fillErr := src.fill(s.settings, nil, acceptAll)
	completeErr := s.complete()
	if fillErr != nil {
		return r, fillErr
	}
	outputErr := src.CheckOutputFile("metrics-file", r.Watchers.MetricsFile)
	if outputErr != nil {
		r.Watchers.MetricsFile = ""
	}
	if err := errors.Join(completeErr, outputErr, src.addReplay(s)); err != nil {
		return r, err
	}
	if r.Every == 0 {
		r.GitHub.useLoginIfNoCredential()
	}
	return r, nil
}

// namedReceiver returns nil, and no error, if the flags that choose hooks leave the receiver out.
func (src Sources) namedReceiver(purpose Purpose, own section) (*Receiver, error) {
	s := newReceiverSettings()
	r := s.receiver
	sections := []section{own, src.File.defaults}
	s.place = src.File.placeOfSection("receiver", own)
	r.line = fmt.Sprintf("%s:%d", src.File.name, own.line)
	rule := fileRule{
		purpose:         purpose,
		credentialLevel: src.highestLevel(sections, identitySettings...),
		replays:         src.highestLevel(sections, "replay-to") > builtIn,
		secretLevel:     src.webhookSecretLevel(sections),
		byHand:          src.overridesFile(s.settings),
		dryRun:          src.highestLevel(nil, "dry-run") == fromFlag,
	}
	if purpose == ForRun {
		r.Every = defaultEvery
	}
	if err := src.fill(s.settings, sections, rule.accepts); err != nil {
		return nil, err
	}
	if purpose == ForRun && r.Options.DryRun {
		return nil, usage.Errorf("HOOKMEND_DRY_RUN is set, but run has no dry run: unset it, or use reconcile")
	}
	if err := s.complete(); err != nil {
		return nil, err
	}
	if err := errors.Join(src.addReplay(s), src.addDestination(s)); err != nil {
		return r, err
	}
	r.Options.Receiver = reconciler.Receiver{Name: own.name, ConfigFile: src.File.Path, ByHand: rule.byHand || r.Options.Narrow()}
	r.Watchers.Channels.Receiver = own.name
	switch {
	case purpose == ForRun && r.Every == 0:
		return r, s.invalidf("every", "--every must be more than 0")
	case purpose == ForReconcile && r.Every > 0 && rule.byHand:
		return r, usage.Errorf("--every with a file runs the receivers as the file has them: put filters, windows, receipts and hooks in the file")
	}
	if err := src.CheckOutputFile("metrics-file", r.Watchers.MetricsFile); err != nil {
		return r, s.invalid("metrics-file", err)
	}
	return src.narrowed(r)
}

func (src Sources) narrowed(r *Receiver) (*Receiver, error) {
	narrowing, err := src.narrowingFlags(r.GitHub.APIURL)
	if err != nil || narrowing == nil {
		return r, err
	}
	if !narrowing.mayKeepAny(r.Options.Scope) {
		r.Close()
		return nil, nil
	}
	r.Options.Only = narrowing.keeps
	return r, nil
}

// addReplay sets up --replay-to, and the audit that may use it. A receiver with no webhook secret of its own signs with serve's.
func (src Sources) addReplay(s *receiverSettings) error {
	if s.replayTo == "" {
		return s.addAudit(nil)
	}
	to, err := ParseURL("--replay-to", s.replayTo)
	if err != nil {
		return s.invalid("replay-to", err)
	}
	secrets, err := s.secrets.read()
	if err == nil && len(secrets) == 0 {
		secrets, err = src.WebhookSecrets()
	}
	if err != nil {
		return err
	}
	r := s.receiver
	r.ReplayTo = to
	r.ReplaySecret = cmp.Or(secrets...)
	replayer := replay.Replayer{To: to.String(), Secret: r.ReplaySecret}
	r.Options.Replay = replayer.Func()
	return s.addAudit(&replayer)
}

// overridesFile reports whether a flag changes which hooks, deliveries or receipts a run looks at. That makes it a run by hand.
func (src Sources) overridesFile(s *settings) bool {
	for name, t := range s.traits {
		_, typed := typedTexts(src.Flags, name)
		if typed && (t.role == choosesHooks || t.role == filtersDeliveries || t.role == choosesReceipts) {
			return true
		}
	}
	return false
}

// webhookSecretLevel is the lowest level from which a named receiver takes its webhook secret. That is never a variable.
func (src Sources) webhookSecretLevel(sections []section) level {
	return max(src.highestLevel(sections, "webhook-secret", "webhook-secret-file"), fromDefaults)
}

// fileRule says which levels may set a named receiver's settings.
type fileRule struct {
	purpose         Purpose
	credentialLevel level
	byHand, dryRun  bool
	// The webhook secret is needed only for replays. It too comes from one place.
	replays     bool
	secretLevel level
}

func isForConsole(name string, t traits) bool {
	return !t.oneRun && t.role != tellsWatchers && name != "every"
}

func (r fileRule) accepts(name string, t traits, from level) bool {
	inFile := from == fromOwnKey || from == fromDefaults
	switch {
	case r.purpose == ForConsole && !isForConsole(name, t):
		return false
	case t.oneRun:
		return r.purpose != ForRun || name == "dry-run" // which run refuses, since to ignore it would send
	case name == "webhook-secret" || name == "webhook-secret-file":
		return r.replays && from >= r.secretLevel
	case name == "every":
		return r.purpose != ForReconcile || !inFile
	case t.role == choosesHooks:
		return inFile
	case t.role == choosesReceipts, t.role == choosesReplayURL:
		return from != fromVariable
	case t.role == tellsWatchers:
		tellsNobody := r.purpose == ForReconcile && (r.byHand || r.dryRun)
		return !tellsNobody || from == fromFlag
	case t.role == credential:
		// A secret has no flag, so flags are completed by variables. An installation may be named above its App.
		return from >= r.credentialLevel || r.credentialLevel == fromFlag && from == fromVariable
	}
	return true
}
