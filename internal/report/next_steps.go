package report

import "github.com/hookmend/hookmend/internal/view"

// StepWords describes the gaps that share a next step.
type StepWords struct {
	Title string
	Why   string
	// Advice is the step itself. It can be followed by a command.
	Advice string
}

// WordStep puts a next step in plain words.
func WordStep(step view.NextStep) StepWords {
	switch step {
	case view.NextReplay:
		return StepWords{
			Title:  "Saved, and can be replayed",
			Why:    "GitHub has dropped the delivery, but hookmend holds its payload.",
			Advice: "Replay it to the receiver",
		}
	case view.NextRebuild:
		return StepWords{
			Title:  "Never sent, and can be rebuilt",
			Why:    "The audit saw it happen, and no delivery of it can be found.",
			Advice: "If the receiver lacks it, send a rebuilt event",
		}
	case view.NextRedeliver:
		return StepWords{
			Title:  "Still at GitHub",
			Why:    "The receiver refused every redelivery, so passes have stopped asking.",
			Advice: "Once the receiver can take it, redeliver it",
		}
	case view.NextUnknown:
		return StepWords{
			Title:  "Unread",
			Why:    "GitHub dropped this part of its log before a pass read it, so nobody knows whether anything failed then.",
			Advice: "Check that time at the receiver, and then dismiss it",
		}
	default:
		return StepWords{
			Title:  "Lost",
			Why:    "Neither GitHub nor hookmend has a payload, and none can be rebuilt.",
			Advice: "It cannot be recovered. Catch up another way, and then dismiss it",
		}
	}
}
