package main

import (
	"io"
	"log/slog"
	"time"

	"github.com/schollz/progressbar/v3"

	"github.com/hookmend/hookmend/reconciler"
)

// progress shows a bar with an estimate on a terminal. Elsewhere the log tells what is happening.
type progress struct {
	log      *slog.Logger
	terminal io.Writer
	stage    string
	bar      *progressbar.ProgressBar
}

func (a *app) newProgress() *progress {
	if a.terminal(a.stderr) == nil {
		return &progress{log: a.log}
	}
	return &progress{terminal: a.stderr, log: slog.New(slog.NewTextHandler(overBar{a.stderr}, &slog.HandlerOptions{Level: slog.LevelWarn}))}
}

func (p *progress) show(at reconciler.Progress) {
	if p.terminal == nil {
		return
	}
	total := max(at.Total, at.Done) + 1 // a full bar would vanish while outcomes are awaited
	if at.Stage != p.stage {
		p.clear()
		p.stage, p.bar = at.Stage, progressbar.NewOptions(total,
			progressbar.OptionSetWriter(p.terminal), progressbar.OptionSetDescription(at.Stage), progressbar.OptionSetWidth(30),
			progressbar.OptionSetPredictTime(true), progressbar.OptionThrottle(100*time.Millisecond))
	}
	if p.bar.GetMax() != total {
		p.bar.ChangeMax(total)
	}
	_ = p.bar.Set(at.Done) // a bar that cannot be drawn stops nothing
}

func (p *progress) clear() {
	if p.bar != nil {
		_, _ = io.WriteString(p.terminal, wipeLine)
	}
}

const wipeLine = "\r\x1b[K"

// overBar wipes the bar's line before each line of the log.
type overBar struct{ io.Writer }

func (o overBar) Write(line []byte) (int, error) {
	_, err := o.Writer.Write(append([]byte(wipeLine), line...))
	return len(line), err
}
