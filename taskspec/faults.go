package taskspec

import (
	"fmt"
	"slices"
	"strings"

	"litectrl/internal/fault"
	"litectrl/internal/text"
)

// maxFaults keeps the report on a generated or hostile file readable.
const maxFaults = 50

// Faults collects what is wrong with a task, a line for each fault.
type Faults []string

// Add notes a fault of a field. The text says what is wrong and how to fix it.
func (f *Faults) Add(field, format string, args ...any) {
	*f = append(*f, field+": "+fmt.Sprintf(format, args...))
}

// Err returns the faults as one INVALID_TASK, in a stable order, or nil.
func (f *Faults) Err() error {
	lines := slices.Compact(slices.Sorted(slices.Values(*f)))
	if len(lines) == 0 {
		return nil
	}
	if len(lines) > maxFaults {
		lines = append(lines[:maxFaults], fmt.Sprintf("and %d more", len(lines)-maxFaults))
	}
	return fault.New(fault.InvalidTask, "the task is invalid:\n  %s", strings.Join(lines, "\n  ")).
		WithHint("correct the task file; `litectrl schema` describes every field")
}

// Item names the i-th item of a list field.
func Item(field string, i int) string { return fmt.Sprintf("%s[%d]", field, i) }

func clip(value string) string { return text.Clip(value, 100) }
