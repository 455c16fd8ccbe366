package config

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/hookmend/hookmend/internal/alert"
	"github.com/hookmend/hookmend/internal/replay"
	"github.com/hookmend/hookmend/internal/text"
	"github.com/hookmend/hookmend/internal/usage"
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

// Receivers is the receivers of one command.
type Receivers []*Receiver

// AllPull reports whether there are receivers, and none needs GitHub to reach it.
func (rs Receivers) AllPull() bool {
	return len(rs) > 0 && !slices.ContainsFunc(rs, func(r *Receiver) bool { return !r.Options.Pull.IsOn })
}

// Receivers returns the named receivers of the file, or with no names all of them. Without a file it returns
// the one that the flags describe, and does so even with an error, so that a schedule's watchers can be told of it.
func (src Sources) Receivers(purpose Purpose, names []string) (Receivers, error) {
	if src.File == nil {
		if len(names) > 0 {
			return nil, usage.Errorf("--receiver needs --config: named receivers exist only in a file")
		}
		r, err := src.receiver(purpose, "")
		return Receivers{r}, err
	}
	if err := src.File.CheckReceiverNames(names); err != nil {
		return nil, err
	}
	var (
		receivers Receivers
		mistakes  []error
	)
	for _, name := range src.File.ReceiverNames() {
		if len(names) > 0 && !slices.ContainsFunc(names, func(chosen string) bool { return strings.TrimSpace(chosen) == name }) {
			continue
		}
		r, err := src.receiver(purpose, name)
		isKept := false
		if err == nil {
			isKept, err = src.narrow(r)
		}
		if isKept {
			receivers = append(receivers, r)
		}
		mistakes = append(mistakes, err)
	}
	if err := joinDistinct(mistakes); err != nil {
		return nil, usage.Mark(err)
	}
	if len(receivers) == 0 && len(src.File.receivers) > 0 {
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
			return usage.Errorf("--receiver: %s has no receiver %s; it has: %s", f.name, text.Typed(name), strings.Join(known, ", "))
		}
	}
	return nil
}

// receiver builds one of the file's receivers or, without a file, the one with no name. It returns it even with an error.
func (src Sources) receiver(purpose Purpose, name string) (*Receiver, error) {
	s, rule := src.startReceiver(purpose, name)
	r := s.receiver
	if purpose == ForRun {
		r.Every = defaultEvery
	}
	fillErr := src.fill(s.settings, rule.sections, rule.accepts)
	completeErr := s.complete()
	r.Options.Receiver.ByHand = name != "" && (rule.byHand || r.Options.Narrow())
	r.onTerminal = src.OnTerminal
	r.Options.Receiver.Scheduled = r.IsScheduled()
	r.Watchers.Channels.Receiver = name
	outputErr := s.invalid("metrics-file", src.CheckOutputFile("metrics-file", r.Watchers.MetricsFile))
	if outputErr != nil {
		r.Watchers.MetricsFile = "" // so that telling of the mistake does not write it
	}
	var replayErr error
	r.Replay, replayErr = src.replayTargetOf(s)
	if r.Options.Pull.IsOn {
		var destinationsErr error
		r.Destinations, destinationsErr = src.DestinationFilters()
		outputErr = errors.Join(outputErr, destinationsErr)
	}
	err := errors.Join(completeErr, outputErr, cmp.Or(replayErr, s.addAudit(), s.checkCatchUp()), src.addDestination(s))

	switch {
	case fillErr != nil:
		return r, fillErr
	case purpose == ForRun && r.Options.DryRun:
		return r, usage.Errorf("HOOKMEND_DRY_RUN is set, but run has no dry run: unset it, or use reconcile")
	case completeErr != nil && name != "":
		return r, completeErr // a file can have many receivers, so each tells only of its first mistakes
	case err != nil:
		return r, err
	case purpose == ForRun && r.Every == 0:
		return r, s.invalidf("every", "--every must be more than 0")
	case purpose == ForReconcile && r.Every > 0 && rule.byHand:
		return r, usage.Errorf("--every with a file runs the receivers as the file has them: put filters, windows, receipts and hooks in the file")
	case name == "" && r.Every == 0:
		r.GitHub.useLoginIfNoCredential()
	}
	return r, nil
}

// partOfReceiver fills in only the settings that are needed, so that the variables of the others need not be set.
func (src Sources) partOfReceiver(name string, needed func(setting) bool) (*receiverSettings, error) {
	s, rule := src.startReceiver(ForReconcile, name)
	rule.replays = true
	return s, src.fill(s.settings, rule.sections, func(s setting, from level) bool { return needed(s) && rule.accepts(s, from) })
}

// startReceiver returns a receiver's built-in settings, and the rule for filling them in. One that the file lacks gets no name.
func (src Sources) startReceiver(purpose Purpose, name string) (*receiverSettings, fileRule) {
	s := newReceiverSettings()
	if name == "" { // A receiver of a file does not depend on a person's set-up of gh.
		s.receiver.GitHub.gh = readGHVariables(src.Getenv)
	}
	f := src.File
	if f == nil {
		return s, fileRule{}
	}
	sections := []section{f.defaults}
	if i := slices.Index(f.ReceiverNames(), name); i >= 0 {
		own := f.receivers[i]
		sections = []section{own, f.defaults}
		s.place = f.placeOfSection("receiver", own)
		s.receiver.Line = fmt.Sprintf("%s:%d", f.name, own.line)
		s.receiver.Options.Receiver = reconciler.Receiver{Name: name, ConfigFile: f.Path, InFile: f.ReceiverNames(), MaySelect: src.maySelect}
	}
	isTyped := func(name string) bool { return src.highestLevel(nil, name) == fromFlag }
	return s, fileRule{
		sections:        sections,
		purpose:         purpose,
		credentialLevel: src.highestLevel(sections, identitySettings...),
		replays:         src.highestLevel(sections, "replay-to") > builtIn,
		secretLevel:     max(src.highestLevel(sections, "webhook-secret", "webhook-secret-file"), fromDefaults),
		byHand:          slices.ContainsFunc(s.all(), func(s setting) bool { return s.choosesDeliveries() && isTyped(s.Name) }),
		dryRun:          isTyped("dry-run"),
	}
}

// fileRule says which levels may set a receiver's settings. The zero value is for no file, where every level may.
type fileRule struct {
	sections        []section // highest first
	purpose         Purpose
	credentialLevel level
	// byHand is set if a flag changes which hooks, deliveries or receipts the file has a run look at.
	byHand, dryRun bool
	// The webhook secret is needed only for replays. secretLevel is the lowest that it comes from, and never a variable.
	replays     bool
	secretLevel level
}

func (r fileRule) accepts(s setting, from level) bool {
	switch {
	case r.sections == nil:
		return true
	case !r.purpose.uses(s, from):
		return false
	}
	switch s.role {
	case webhookSecret:
		return r.replays && from >= r.secretLevel
	case choosesHooks:
		return from.isInFile()
	case choosesReceipts, choosesReplayURL:
		return from != fromVariable
	case tellsWatchers:
		tellsNobody := r.purpose == ForReconcile && (r.byHand || r.dryRun)
		return !tellsNobody || from == fromFlag
	case credential:
		// A secret has no flag, so flags are completed by variables. An installation may be named above its App.
		return from >= r.credentialLevel || r.credentialLevel == fromFlag && from == fromVariable
	}
	return true
}

func (p Purpose) uses(s setting, from level) bool {
	switch p {
	case ForReconcile:
		return s.Name != "every" || !from.isInFile()
	case ForRun:
		return !s.oneRun || s.Name == "dry-run" // which run refuses, since to ignore it would send
	case ForConsole:
		return !s.oneRun && s.role != tellsWatchers && s.Name != "every"
	}
	return true
}

// GitHubOf returns the credential of a receiver in the file. For any other name it returns
// what the flags, the file's defaults or the variables give, or else gh's login. named are the hosts of any addresses that were given.
func (src Sources) GitHubOf(receiver string, named ...usage.Host) (*GitHub, error) {
	s, err := src.partOfReceiver(receiver, setting.isAboutGitHub)
	if err != nil {
		return nil, err
	}
	g := &s.receiver.GitHub
	if err := g.check(s.settings); err != nil {
		return nil, err
	}
	if err := g.followGHHost(s.settings, named); err != nil {
		return nil, err
	}
	if s.receiver.Name() == "" {
		g.useLoginIfNoCredential()
	}
	return g, nil
}

// ChannelsOf returns the alert channels of a receiver in the file. For any other name it returns those of the file's defaults or the variables.
func (src Sources) ChannelsOf(receiver string) (alert.Channels, error) {
	s, err := src.partOfReceiver(receiver, func(s setting) bool { return strings.HasPrefix(s.Name, "alert-") })
	channels := s.receiver.Watchers.Channels
	channels.Receiver = receiver
	return channels, cmp.Or(err, checkChannels(s.settings, channels))
}

// ReplayTarget is where replays go, and what signs them.
type ReplayTarget struct {
	URL    string
	Secret string // empty to send unsigned
}

func (t ReplayTarget) replayer() *replay.Replayer {
	return &replay.Replayer{To: t.URL, Secret: t.Secret}
}

// ReplayTarget completes --to. If receivers names just one of the file's, its replay-to and its secret are the defaults.
// It reads no other key, so a replay needs none of the receiver's other variables.
func (src Sources) ReplayTarget(to string, receivers []string) (_ ReplayTarget, err error) {
	s := newReceiverSettings()
	if src.File != nil && len(receivers) == 1 {
		err = src.File.CheckReceiverNames(receivers)
		if err == nil {
			isNeeded := func(s setting) bool { return s.role == webhookSecret || s.role == choosesReplayURL && to == "" }
			s, err = src.partOfReceiver(strings.TrimSpace(receivers[0]), isNeeded)
		} else if to != "" {
			err = nil // the gaps of a receiver that has left the file can still be replayed
		}
	}
	switch name := s.receiver.Name(); {
	case err != nil:
		return ReplayTarget{}, err
	case to != "":
		if _, err := usage.ParseURL("--to", to); err != nil {
			return ReplayTarget{}, err
		}
		s.replayTo = to
	case name == "":
		return ReplayTarget{}, usage.Errorf("say where to send: give --to URL, which is where your application takes webhooks")
	case s.replayTo == "":
		return ReplayTarget{}, usage.Errorf("say where to send: give --to URL, or give receiver %s a replay-to in %s", name, src.File.name)
	}
	return src.replayTargetOf(s)
}

// replayTargetOf is empty for a receiver with no replay-to. One with no webhook secret of its own signs with serve's.
func (src Sources) replayTargetOf(s *receiverSettings) (ReplayTarget, error) {
	if s.replayTo == "" {
		return ReplayTarget{}, nil
	}
	to, err := usage.ParseURL("--replay-to", s.replayTo)
	if err != nil {
		return ReplayTarget{}, s.invalid("replay-to", err)
	}
	secrets, err := s.secrets.read()
	if err == nil && len(secrets) == 0 {
		secrets, err = src.WebhookSecrets()
	}
	return ReplayTarget{URL: to.String(), Secret: cmp.Or(secrets...)}, err
}
