package text

import (
	"slices"
	"strings"

	"github.com/agnivade/levenshtein"
)

// Nearest returns the one of choices, which must not be empty, that is most like a mistyped word.
func Nearest(word string, choices []string) string {
	word = strings.ToLower(Clip(word, 100))
	return slices.MinFunc(choices, func(a, b string) int {
		return levenshtein.ComputeDistance(word, a) - levenshtein.ComputeDistance(word, b)
	})
}
