package secret_test

import (
	"io"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"litectrl/internal/secret"
)

func TestMask(t *testing.T) {
	t.Parallel()
	set := secret.Find([]string{
		"A_TOKEN=abcdefgh", "B_TOKEN=efghijkl\n", "USE_KEY=false", "DB=postgres://app:hunter22@db.example",
		"PEM_KEY=BEGIN\nMIIEvQIBADANBgkqhkiG9w0\nEND",
	})
	for text, masked := range map[string]string{
		"":                          "",
		"x abcdefgh y efghijkl":     "x [masked] y [masked]",
		"abcdefghabcdefgh":          "[masked][masked]",
		"overlap abcdefghijkl.":     "overlap [masked].",
		"only the start abcdefg":    "only the start abcdefg",
		"too short: false":          "too short: false",
		"password hunter22 refused": "password [masked] refused",
		"> MIIEvQIBADANBgkqhkiG9w0": "> [masked]",
	} {
		require.Equal(t, masked, set.Mask(text))
	}
}

func TestMaskProse(t *testing.T) {
	t.Parallel()
	for value, prose := range map[string]string{
		"postgres":                     "use postgres",
		"Password":                     "use Password",
		"DEFAULT":                      "use DEFAULT",
		"contraseña":                   "use contraseña",
		"administrator":                "use administrator",
		"100000":                       "use 100000",
		"3.14159":                      "use 3.14159",
		"hunter22":                     "use [masked]",
		"aBcDeFiG":                     "use [masked]",
		"xkqzvbnwa":                    "use [masked]",
		"abcdefghijklmnop":             "use [masked]",
		"correct-horse-battery-staple": "use [masked]",
		"4929173650281746":             "use [masked]",
	} {
		for _, pair := range []string{"DB_PASSWORD=" + value, "DB=postgres://app:" + value + "@db.example"} {
			set := secret.Find([]string{pair})
			require.Equal(t, prose, set.MaskProse("use "+value))
			require.Equal(t, "use [masked]", set.Mask("use "+value))
		}
	}
}

// maskAtOnce restates masking for a text that is known as a whole.
func maskAtOnce(text string, values []string) string {
	var masked strings.Builder
	hiddenUntil := 0
	for i := range len(text) {
		for _, value := range values {
			if strings.HasPrefix(text[i:], value) {
				if i >= hiddenUntil {
					masked.WriteString(secret.Mark)
				}
				hiddenUntil = max(hiddenUntil, i+len(value))
			}
		}
		if i >= hiddenUntil {
			masked.WriteByte(text[i])
		}
	}
	return masked.String()
}

// FuzzWriter reads 0 and 1 in the template as the two secrets, since random
// text would hardly ever hold one, and each byte of cuts as the size of a write.
func FuzzWriter(f *testing.F) {
	f.Add("abcdefgh", "efghijkl", "x0ijkl 1 abc0", []byte{1, 1, 0, 3, 7})
	f.Add("aaaaaa", "aaaaaaaab", "a0a1a00", []byte{5, 1, 1, 1, 1, 1, 9})
	f.Add("ababab", "xxabababxx", "0ab10", []byte{6, 2, 4})
	f.Add("masked", "d]secret", "0secret1", []byte{})
	f.Fuzz(func(t *testing.T, first, second, template string, cuts []byte) {
		values := []string{first, second}
		// Find takes lines, URLs and padding apart, and passes over short values.
		plain := !slices.ContainsFunc(values, func(value string) bool {
			return len(value) < 6 || strings.ContainsAny(value, "\n@") || value != strings.TrimSpace(value)
		})
		set := secret.Find([]string{"A_TOKEN=" + first, "B_TOKEN=" + second})
		text := strings.NewReplacer("0", first, "1", second).Replace(template)

		var out strings.Builder
		w := set.Writer(&out)
		rest := text
		for _, cut := range cuts {
			size := min(int(cut%32), len(rest))
			written, err := io.WriteString(w, rest[:size])
			require.NoError(t, err)
			require.Equal(t, size, written)
			rest = rest[size:]
		}
		_, err := io.WriteString(w, rest)
		require.NoError(t, err)
		require.NoError(t, w.Close())

		require.Equal(t, set.Mask(text), out.String())
		if plain {
			require.Equal(t, maskAtOnce(text, values), out.String())
			for shown := range strings.SplitSeq(out.String(), secret.Mark) {
				require.NotContains(t, shown, first)
				require.NotContains(t, shown, second)
			}
		}
	})
}
