package report

import (
	"fmt"
	"slices"
	"time"

	"github.com/hookmend/hookmend/internal/text"
	"github.com/hookmend/hookmend/internal/view"
	"github.com/hookmend/hookmend/ledger"
)

// Level is how much attention a ledger, or one problem, asks for.
type Level string

// The levels.
const (
	LevelOK     Level = "ok"
	LevelWatch  Level = "watch"
	LevelPerson Level = "person"
)

// Verdict is the top of the console and of the status page.
type Verdict struct {
	Level    Level
	Title    string // a few words, for a browser's tab
	Sentence string
}

// VerdictOf says whether anything needs a person. The problems must be in the order of urgency.
func VerdictOf(problems []view.Problem, now ledger.Time) Verdict {
	if len(problems) == 0 {
		return Verdict{Level: LevelOK, Title: "All well", Sentence: "Nothing needs a person."}
	}
	lead := problems[0]
	clause := WordProblem(lead, now).What
	if !lead.NeedsPerson() {
		return Verdict{Level: LevelWatch, Title: "Worth a look", Sentence: "Nothing needs a person yet, but " + clause + "."}
	}
	if lead.LossAt > now {
		clause += ", and the next expiry at GitHub is in " + roughSpan(lead.LossAt.Sub(now))
	}
	count := len(slices.DeleteFunc(slices.Clone(problems), func(p view.Problem) bool { return !p.NeedsPerson() }))
	opening := "A person is needed: "
	if count > 1 {
		opening = fmt.Sprintf("A person is needed for %d problems, starting with this: ", count)
	}
	return Verdict{Level: LevelPerson, Title: text.Count(count, "problem"), Sentence: opening + clause + "."}
}

// ProblemWords is a problem in plain words. They leave out its Cause, which not every reader may see whole.
type ProblemWords struct {
	Level Level
	What  string // a clause, with no capital and no full stop
	Why   string
	Next  string
}

// WordProblem says what is wrong, what shows it, and what to do.
func WordProblem(p view.Problem, now ledger.Time) ProblemWords {
	w := problemWriter{Problem: p, now: now}
	var words ProblemWords
	switch {
	case p.Hook.ID != 0:
		words = w.ofHook()
	case p.Destination.Name != "":
		words = w.ofDestination()
	default:
		words = w.ofRuns()
	}
	words.What = text.Clean(words.What)
	if p.Unwanted.Narrows() {
		words.Next += text.Clean(" If it is no longer wanted: hookmend forget " + p.Unwanted.String())
	}
	words.Level = LevelWatch
	if p.NeedsPerson() {
		words.Level = LevelPerson
	}
	return words
}

// roughSpan leaves out the seconds of a longer time, so that a page does not flicker as it refreshes.
func roughSpan(d time.Duration) string {
	if d >= time.Minute {
		d = d.Truncate(time.Minute)
	}
	return text.Span(d)
}

type problemWriter struct {
	view.Problem
	now ledger.Time
}

func (w problemWriter) lasted() string { return roughSpan(w.now.Sub(w.Since)) }

// hooks names the problem's hooks, and adds the form of a verb that agrees with them.
func (w problemWriter) hooks(singular, plural string) string {
	if w.OtherHooks == 0 {
		return w.Hook.String() + singular
	}
	return w.Hook.String() + " and " + text.Count(w.OtherHooks, "more hook") + plural
}

// expiry is a sentence about what GitHub still has, with a space before it.
func (w problemWriter) expiry(what string) string {
	switch {
	case w.LossAt == 0:
		return ""
	case w.LossAt <= w.now:
		return " GitHub has begun to drop " + what + "."
	}
	return " GitHub starts to drop " + what + " in " + roughSpan(w.LossAt.Sub(w.now)) + "."
}

const unreadDeliveries = "what no pass has read"

func (w problemWriter) ofHook() ProblemWords {
	waiting := text.Count(w.Count, "delivery")
	switch w.Kind {
	case view.ProblemHookDown:
		symptom, next := "Nothing has got through", "Mend the receiver. The next pass then redelivers by itself, oldest first."
		if w.SomeGetThrough {
			symptom = "Most deliveries have failed"
		}
		if w.Cause == ledger.CauseUnpulled {
			next = "The hook is pulled, so its URL makes no difference. See in the log of the passes why they get no payloads."
		}
		return ProblemWords{
			What: w.hooks(" is down", " are down"),
			Why:  symptom + " for " + w.lasted() + ", with " + waiting + " pending." + w.expiry("what is owed"),
			Next: next,
		}
	case view.ProblemExpiring:
		return ProblemWords{
			What: "deliveries to " + w.hooks("", "") + " are close to expiry",
			Why:  "Still pending: " + waiting + "." + w.expiry("them"),
			Next: "See why the receiver has not taken them, and then redeliver them.",
		}
	case view.ProblemGaps:
		return ProblemWords{
			What: w.hooks(" has ", " have ") + text.Count(w.Count, "open gap"),
			Why:  "Ordinary redelivery will not bring a gap back." + w.expiry("those that it still has"),
			Next: "Look at the gaps, to see which can still be recovered and which are lost.",
		}
	case view.ProblemUnreadable:
		return ProblemWords{
			What: w.hooks("", "") + " cannot be read",
			Why:  "For " + w.lasted() + ", passes could not read the log, so a failed delivery goes unseen." + w.expiry(unreadDeliveries),
			Next: "Run hookmend doctor with the flags or the file of the passes.",
		}
	case view.ProblemStale:
		howLong := " for " + w.lasted()
		if w.Since == 0 {
			howLong = " yet"
		}
		return ProblemWords{
			What: "no pass has read " + w.hooks("", "") + howLong,
			Why:  "Until one does, a failed delivery goes unseen." + w.expiry(unreadDeliveries),
			Next: "Check that the schedule still selects the hook, and that its runs have the time and the quota to reach it.",
		}
	case view.ProblemTokenExpiring:
		verb := " expires at "
		if w.TokenExpiresAt <= w.now {
			verb = " expired at "
		}
		return ProblemWords{
			What: "the GitHub token for " + w.hooks("", "") + verb + w.TokenExpiresAt.String(),
			Why:  "Without it, passes can neither read the log nor redeliver.",
			Next: "Replace the token, or use a GitHub App.",
		}
	case view.ProblemDisabled:
		return ProblemWords{
			What: w.hooks(" is", " are") + " disabled on GitHub",
			Why:  "GitHub sends nothing to a disabled hook, and logs nothing to redeliver.",
			Next: "Make the hook active again in its settings on GitHub, or delete it there.",
		}
	case view.ProblemGone:
		return ProblemWords{
			What: w.hooks(" is", " are") + " no longer listed on GitHub",
			Why:  "It went " + w.lasted() + " ago, and its log went with it.",
			Next: "If that was a mistake, add the hook again with the same URL, and close any gaps.",
		}
	default:
		return ProblemWords{
			What: w.hooks(" has ", " have ") + waiting + " pending",
			Why:  "Passes go on trying." + w.expiry("them"),
			Next: "Nothing, unless the receiver keeps refusing them.",
		}
	}
}

func (w problemWriter) ofRuns() ProblemWords {
	ofReceiver := ""
	if w.Receiver != "" {
		ofReceiver = " of receiver " + w.Receiver
	}
	switch w.Kind {
	case view.ProblemRunFailed:
		why := "No run has succeeded yet."
		if w.Since > 0 {
			why = "The last run without errors ended " + w.lasted() + " ago."
		}
		return ProblemWords{
			What: "the last run" + ofReceiver + " failed",
			Why:  why + w.expiry(unreadDeliveries),
			Next: "Mend the cause. The run's log has all of it, and hookmend doctor checks the setup.",
		}
	case view.ProblemRunsStopped:
		what := "no run" + ofReceiver + " has ended for " + w.lasted()
		if w.Since == 0 {
			what = "no run" + ofReceiver + " has ended yet"
		}
		return ProblemWords{
			What: what,
			Why:  "Until one does, nothing is recovered, and what this page says of the hooks is old." + w.expiry(unreadDeliveries),
			Next: "Check the CronJob, or the process that runs the passes.",
		}
	case view.ProblemNoHooks:
		return ProblemWords{
			What: "the runs" + ofReceiver + " find no hook",
			Why:  "They protect nothing.",
			Next: "Check which repositories and hooks they select.",
		}
	case view.ProblemLedgerUnwritable:
		return ProblemWords{
			What: "the ledger cannot be written",
			Why:  "The inbox answers 503, and passes recover nothing.",
			Next: "Mend the cause, which hookmend doctor names. A pass then redelivers what was refused.",
		}
	case view.ProblemDiskFilling:
		return ProblemWords{
			What: "the ledger will fill its disk within a week",
			Why:  "The inbox would then answer 503, and passes would recover nothing.",
			Next: "Enlarge the disk, or shorten --keep-events.",
		}
	case view.ProblemNotReady:
		return ProblemWords{
			What: "this process cannot take webhooks",
			Why:  "Its inbox answers 503, or is shutting down.",
			Next: "Mend the cause, and start it again. A pass then redelivers what was refused.",
		}
	default:
		return ProblemWords{
			What: "no pass has read a hook into this ledger",
			Why:  "A delivery that never arrives goes unnoticed.",
			Next: "Run hookmend reconcile on this ledger, on a schedule.",
		}
	}
}

func (w problemWriter) ofDestination() ProblemWords {
	name := "destination " + w.Destination.Name
	waiting := "Waiting in the outbox: " + text.Count(w.Count, "event") + "."
	switch w.Kind {
	case view.ProblemDestinationDown:
		if w.Destination.Health.UntriedSince > 0 {
			return ProblemWords{What: name + " is down", Why: "Nothing has got through for " + w.lasted() + ". " + waiting, Next: view.UntriedCure}
		}
		return ProblemWords{
			What: name + " is down",
			Why:  "Nothing has got through for " + w.lasted() + ". " + waiting,
			Next: "Mend the destination. The outbox then sends what waits by itself.",
		}
	case view.ProblemStalled:
		return ProblemWords{
			What: "nothing is sending to " + name,
			Why:  waiting + " The oldest came " + w.lasted() + " ago.",
			Next: "Check that a running serve or run has this destination.",
		}
	case view.ProblemDeadLetters:
		return ProblemWords{
			What: name + " has " + text.Count(w.Count, "dead letter"),
			Why:  "A dead letter has had all of its tries, and is not sent again by itself.",
			Next: "Once the destination can take them, retry them.",
		}
	case view.ProblemPaused:
		return ProblemWords{
			What: name + " is paused",
			Why:  "It was paused " + w.lasted() + " ago. " + waiting,
			Next: "Resume it when it is ready.",
		}
	default:
		return ProblemWords{
			What: name + " is not taking every event",
			Why:  waiting,
			Next: "Nothing yet: the outbox tries again by itself.",
		}
	}
}
