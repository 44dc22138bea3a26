package render

import (
	"bufio"
	"fmt"

	"github.com/dustin/go-humanize"

	"litectrl/controller/history"
)

// Runs prints a table of runs.
func (s *Screen) Runs(runs []history.Entry) error {
	type row struct {
		id, task, repo, status string
		with                   style
		tokens, updated        string
	}
	rows := []row{{"RUN", "TASK", "REPOSITORY", "STATUS", normal, "TOKENS", "UPDATED"}}
	for _, run := range runs {
		task := run.TaskID
		if run.Check {
			task += " (check)"
		}
		rows = append(rows, row{run.RunID, task, Line(run.Repo), verdict(run.Status, run.Reason), verdictStyle(run.Status, run.State.Final()), commas(run.TotalTokens), humanize.Time(run.Updated)})
	}
	var taskWidth, statusWidth, updatedWidth int
	for _, r := range rows {
		taskWidth, statusWidth, updatedWidth = max(taskWidth, len(r.task)), max(statusWidth, len(r.status)), max(updatedWidth, len(r.updated))
	}
	out := bufio.NewWriter(s)
	for _, r := range rows {
		_, _ = fmt.Fprintf(out, "%-8.8s  %-*s  %s  %9s  %-*s  %s\n", r.id, taskWidth, r.task, s.paint(r.with, fmt.Sprintf("%-*s", statusWidth, r.status)), r.tokens, updatedWidth, r.updated, r.repo)
	}
	return out.Flush()
}

// Findings prints the outcome of doctor's checks.
func (s *Screen) Findings(findings []history.Finding) {
	for _, finding := range findings {
		mark := s.paint(green, "ok  ")
		if !finding.OK {
			mark = s.paint(red, "FAIL")
		}
		s.Printf("%s %-8s %s\n", mark, finding.Check, Line(finding.Detail))
		if finding.Hint != "" {
			s.Printf("%14s%s\n", "fix: ", Line(string(finding.Hint)))
		}
	}
}
