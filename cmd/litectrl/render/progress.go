package render

import (
	"fmt"
	"os"
	"strings"
	"sync"
	"time"

	"github.com/mattn/go-runewidth"

	"litectrl/state"
)

// Progress shows a run's events: as timestamped lines, or on a terminal as the
// steps so far above two lines that are redrawn.
type Progress struct {
	screen  *Screen
	quiet   bool
	live    bool
	began   time.Time
	stopped chan struct{}

	mutex          sync.Mutex
	step, activity string
	tokens, budget int64
	drawn          bool
}

// StartProgress starts showing events on a screen.
func StartProgress(screen *Screen, quiet bool) *Progress {
	p := &Progress{screen: screen, quiet: quiet, began: time.Now(), stopped: make(chan struct{})}
	p.live = screen.Terminal && !quiet && os.Getenv("TERM") != "dumb"
	if p.live {
		go p.tick()
	}
	return p
}

func (p *Progress) tick() {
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

// Observe shows an event.
func (p *Progress) Observe(event state.Event, budget int64) {
	p.mutex.Lock()
	defer p.mutex.Unlock()
	if p.quiet {
		return
	}
	if !p.live {
		p.screen.Printf("%s %-14s %s\n", event.Time.UTC().Format("2006-01-02T15:04:05.000Z"), event.State, Line(event.Message))
		return
	}
	p.tokens, p.budget, p.step = event.Tokens, budget, event.Step
	switch {
	case event.Kind == state.KindModel:
		p.activity = event.Message
	case event.Kind != state.KindUsage && event.Kind != state.KindPaused && !event.State.Final():
		p.erase()
		p.activity = ""
		p.screen.Printf("%s %s\n", p.screen.paint(faint, clock(time.Since(p.began))), p.fit(event.Message, 6))
	}
	p.draw()
}

func (p *Progress) draw() {
	p.erase()
	if p.step == "" {
		return
	}
	const cells = 20
	full := int(min(cells, (cells*p.tokens+p.budget-1)/p.budget))
	status := fmt.Sprintf("%s %-13s [%s%s] %s / %s tokens", clock(time.Since(p.began)), p.step,
		strings.Repeat("#", full), strings.Repeat("-", cells-full), commas(p.tokens), commas(p.budget))
	p.screen.Printf("%s\n      %s", p.screen.paint(cyan, p.fit(status, 0)), p.fit(p.activity, 6))
	p.drawn = true
}

func (p *Progress) erase() {
	if p.drawn {
		p.screen.Printf("\r\x1b[A\x1b[J")
		p.drawn = false
	}
}

// fit cuts text to what is left of a row, since a wrapped one could not be erased.
func (p *Progress) fit(text string, used int) string {
	return runewidth.Truncate(Line(text), p.screen.width()-used-1, "…")
}

// Stop takes the live lines away. It may be called more than once.
func (p *Progress) Stop() {
	p.mutex.Lock()
	defer p.mutex.Unlock()
	if p.live && !p.quiet {
		close(p.stopped)
		p.erase()
		if p.budget > 0 {
			p.screen.Printf("\n")
		}
	}
	p.quiet, p.step = true, ""
}

func clock(elapsed time.Duration) string {
	return fmt.Sprintf("%02d:%02d", int(elapsed.Minutes()), int(elapsed.Seconds())%60)
}
