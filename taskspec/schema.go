package taskspec

import (
	_ "embed"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"github.com/agnivade/levenshtein"
	"github.com/santhosh-tekuri/jsonschema/v6"
	"github.com/santhosh-tekuri/jsonschema/v6/kind"
	"golang.org/x/text/language"
	"golang.org/x/text/message"
)

// Schema is the JSON Schema of a task file.
//
//go:embed schema.json
var Schema string

var hexDigits = regexp.MustCompile(`^[0-9a-fA-F]{4,}$`)

// checkSchema adds a fault for each way in which document breaks the schema.
func checkSchema(document any, faults *Faults) error {
	const name = "urn:litectrl:task"
	source, err := jsonschema.UnmarshalJSON(strings.NewReader(Schema))
	if err != nil {
		return err
	}
	compiler := jsonschema.NewCompiler()
	if err := compiler.AddResource(name, source); err != nil {
		return err
	}
	schema, err := compiler.Compile(name)
	if err != nil {
		return err
	}
	if invalid, ok := errors.AsType[*jsonschema.ValidationError](schema.Validate(document)); ok {
		explain(invalid, schema, document, faults)
	}
	return nil
}

// explain words one validation error. The fix is the field's description,
// except for the mistakes that people make most, which get their own.
func explain(invalid *jsonschema.ValidationError, root *jsonschema.Schema, document any, faults *Faults) {
	for _, cause := range invalid.Causes {
		explain(cause, root, document, faults)
	}
	if len(invalid.Causes) > 0 {
		return
	}
	field, schema, value := locate(invalid.InstanceLocation, root, document)
	text, isText := value.(string)

	switch broken := invalid.ErrorKind.(type) {
	case *kind.Required:
		for _, key := range broken.Missing {
			faults.Add(member(field, key), "is missing. %s", schema.Properties[key].Description)
		}
	case *kind.AdditionalProperties:
		for _, key := range broken.Properties {
			faults.Add(member(field, key), "unknown key; %s", suggest(key, schema, root))
		}
	default:
		_, wrongType := broken.(*kind.Type)
		switch {
		case field == "":
			faults.Add("task", "must be a JSON object; `litectrl init` writes one")
		case field == "base_sha" && isText:
			faults.Add(field, "%q %s", clip(text), explainSHA(text))
		case isText && wrongType && isCommandList(invalid.InstanceLocation[0]):
			list := invalid.InstanceLocation[0]
			if _, _, items := locate([]string{list}, root, document); isOneCommand(items) {
				words, _ := json.Marshal(items)
				faults.Add(list, "is one command, not a list of commands; put it in a second pair of brackets: [%s]", clip(string(words)))
			} else {
				faults.Add(field, "%q is a shell string; give a list of commands, each an array of words: %s", clip(text), asCommands(clip(text)))
			}
		default:
			faults.Add(field, "%s. %s", describe(broken, value), schema.Description)
		}
	}
}

func isCommandList(field string) bool {
	_, ok := new(Task).Commands()[field]
	return ok
}

// isOneCommand tells ["go", "test"] from a list of shell strings, whose first has a space.
func isOneCommand(value any) bool {
	items, _ := value.([]any)
	for i, item := range items {
		if word, isText := item.(string); !isText || i == 0 && strings.Contains(word, " ") {
			return false
		}
	}
	return len(items) > 0
}

// Command returns the command that means the same as a shell's line: its words
// if they are all plain, and otherwise a shell that runs it.
func Command(line string) []string {
	words := strings.Fields(line)
	if strings.ContainsAny(line, "\"'`\\$&|;<>()*?[{!~#\n") || len(words) > 0 && strings.Contains(words[0], "=") {
		return []string{"sh", "-c", line}
	}
	return words
}

// asCommands writes a shell string as a list of commands that means the same.
func asCommands(line string) string {
	var text strings.Builder
	encoder := json.NewEncoder(&text)
	encoder.SetEscapeHTML(false)
	_ = encoder.Encode([][]string{Command(line)})
	return strings.TrimSpace(text.String())
}

// locate follows a location to its field name, its value, and the schema of
// the nearest named property, which has the description.
func locate(location []string, schema *jsonschema.Schema, value any) (string, *jsonschema.Schema, any) {
	field := ""
	for _, step := range location {
		switch parent := value.(type) {
		case map[string]any:
			field, schema, value = member(field, step), schema.Properties[step], parent[step]
		case []any:
			i, _ := strconv.Atoi(step)
			field, value = Item(field, i), parent[i]
		}
	}
	return field, schema, value
}

func describe(broken jsonschema.ErrorKind, value any) string {
	written, _ := json.Marshal(value)
	switch broken := broken.(type) {
	case *kind.Pattern, *kind.Enum, *kind.Const:
		return clip(string(written)) + " is not allowed"
	case *kind.Type:
		if value == nil {
			return "got null, want " + strings.Join(broken.Want, " or ")
		}
		return fmt.Sprintf("got the %s %s, want %s", broken.Got, clip(string(written)), strings.Join(broken.Want, " or "))
	case *kind.MinItems:
		return "is empty"
	default:
		return broken.LocalizedString(message.NewPrinter(language.English))
	}
}

func explainSHA(text string) string {
	switch {
	case !hexDigits.MatchString(text):
		return "is not a commit id; put the output of `git rev-parse REV` here, or pass a branch or tag with --base REV"
	case len(text) == 40 || len(text) == 64:
		return "has upper-case digits; write it in lowercase: " + strings.ToLower(text)
	default:
		return fmt.Sprintf("has %d digits; use the full id of 40, from `git rev-parse %s`", len(text), clip(text))
	}
}

// suggest names the key that an unknown one probably means.
func suggest(key string, schema, root *jsonschema.Schema) string {
	known := slices.Sorted(maps.Keys(schema.Properties))
	distance := func(name string) int { return levenshtein.ComputeDistance(strings.ToLower(clip(key)), name) }
	if nearest := slices.MinFunc(known, func(a, b string) int { return distance(a) - distance(b) }); distance(nearest) <= max(2, len(nearest)/3) {
		return fmt.Sprintf("did you mean %q?", nearest)
	}
	for name, parent := range root.Properties {
		if parent.Properties[key] != nil {
			return fmt.Sprintf("move it into %q", name)
		}
	}
	return "remove it; the keys here are " + strings.Join(known, ", ")
}
