package main

import (
	"fmt"
	"os"
	"strings"
	"sync"
	"time"

	"github.com/mattn/go-runewidth"

	"litectrl/state"
)

// progress shows a run's events: as timestamped lines, or on a terminal as the
// steps so far above two lines that are redrawn.
type progress struct {
	screen  *screen
	quiet   bool
	live    bool
	began   time.Time
	stopped chan struct{}

	mutex          sync.Mutex
	step, activity string
	tokens, budget int64
	drawn          bool
}

func startProgress(screen *screen, quiet bool) *progress {
	p := &progress{screen: screen, quiet: quiet, began: time.Now(), stopped: make(chan struct{})}
	if p.live = screen.terminal && !quiet && os.Getenv("TERM") != "dumb"; p.live {
		go p.tick()
	}
	return p
}

func (p *progress) tick() {
	ticker := time.NewTicker(250 * time.Millisecond)
	defer ticker.Stop()
	for {
		select {
		case <-p.stopped:
			return
		case <-ticker.C:
			p.mutex.Lock()
			p.draw()
			p.mutex.Unlock()
		}
	}
}

func (p *progress) observe(event state.Event, budget int64) {
	p.mutex.Lock()
	defer p.mutex.Unlock()
	if p.quiet {
		return
	}
	if !p.live {
		p.screen.printf("%s %-14s %s\n", event.Time.UTC().Format("2006-01-02T15:04:05.000Z"), event.State, line(event.Message))
		return
	}
	p.tokens, p.budget, p.step = event.Tokens, budget, stepName(event.State)
	switch {
	case event.Kind == state.KindModel:
		p.activity = event.Message
	case event.Kind != state.KindUsage && event.Kind != state.KindPaused && !event.State.Final():
		p.erase()
		p.activity = ""
		p.screen.printf("%s %s\n", p.screen.paint(faint, clock(time.Since(p.began))), p.fit(event.Message, 6))
	}
	p.draw()
}

func stepName(at state.State) string {
	switch at {
	case state.Created:
		return "checking out"
	case state.Prepared:
		return "preparing"
	case state.CodexRunning:
		return "model at work"
	case state.CodexComplete:
		return "auditing"
	case state.VerifyRunning:
		return "verifying"
	default:
		return ""
	}
}

func (p *progress) draw() {
	if p.erase(); p.step == "" {
		return
	}
	const cells = 20
	full := int(min(cells, (cells*p.tokens+p.budget-1)/p.budget))
	status := fmt.Sprintf("%s %-13s [%s%s] %s / %s tokens", clock(time.Since(p.began)), p.step,
		strings.Repeat("#", full), strings.Repeat("-", cells-full), commas(p.tokens), commas(p.budget))
	p.screen.printf("%s\n      %s", p.screen.paint(cyan, p.fit(status, 0)), p.fit(p.activity, 6))
	p.drawn = true
}

func (p *progress) erase() {
	if p.drawn {
		p.screen.printf("\r\x1b[A\x1b[J")
		p.drawn = false
	}
}

// fit cuts text to what is left of a row, since a wrapped one could not be erased.
func (p *progress) fit(text string, used int) string {
	return runewidth.Truncate(line(text), p.screen.width()-used-1, "…")
}

// stop takes the live lines away. It may be called more than once.
func (p *progress) stop() {
	p.mutex.Lock()
	defer p.mutex.Unlock()
	if p.live && !p.quiet {
		close(p.stopped)
		if p.erase(); p.budget > 0 {
			p.screen.printf("\n")
		}
	}
	p.quiet, p.step = true, ""
}

func clock(elapsed time.Duration) string {
	return fmt.Sprintf("%02d:%02d", int(elapsed.Minutes()), int(elapsed.Seconds())%60)
}
