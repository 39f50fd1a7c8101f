package pattern

import (
	"math/rand/v2"
	"regexp"
	"regexp/syntax"
	"slices"
	"strings"
	"testing"
)

// expressions yields random valid regular expressions with their syntax trees, from a fixed seed.
func expressions(yield func(string, *syntax.Regexp) bool) {
	pieces := []string{"a", "a", "b", "^", "$", "(", ")", "|", "*", "?", "+", "{2}", "{0,3}", ".", "[ab]"}
	random := rand.New(rand.NewPCG(1, 2))
	for range 10_000 {
		var text strings.Builder
		for range 1 + random.IntN(7) {
			text.WriteString(pieces[random.IntN(len(pieces))])
		}
		if tree, err := syntax.Parse(text.String(), syntax.Perl); err == nil && !yield(text.String(), tree) {
			return
		}
	}
}

func TestWhatIsCalledDeadMatchesNothing(t *testing.T) {
	texts := []string{""}
	for i := 0; len(texts[i]) < 6; i++ {
		texts = append(texts, texts[i]+"a", texts[i]+"b")
	}
	dead := 0
	for text, tree := range expressions {
		if transitionsOf(tree).from(only(atStart)) != 0 {
			continue
		}
		dead++
		if i := slices.IndexFunc(texts, regexp.MustCompile(text).MatchString); i >= 0 {
			t.Fatalf("%s is called dead, and matches %q", text, texts[i])
		}
	}
	if dead < 100 {
		t.Errorf("only %d were dead", dead)
	}
}

func TestSizeBoundsTheCompiledProgram(t *testing.T) {
	const frame = 3 // the instructions that every program has
	for text, tree := range expressions {
		program, err := syntax.Compile(tree.Simplify())
		if err != nil || len(program.Inst) > 2*size(tree)+frame {
			t.Fatalf("%s has the size %d, and compiles to %v, %v", text, size(tree), program, err)
		}
	}
}

func TestChoices(t *testing.T) {
	for glob, want := range map[string]int{
		"a": 1, "{a,b,c}": 3, "{a,b}{c,d,e}": 6, "{a,{b,c}{d,e}}": 5, `\{a,b\}`: 1, "a,b": 1, "[a-z]{a,b}": 2,
		"[{]{a,b}[,]{a,b}[}]": 8, strings.Repeat("{,}", 100): MaxWork,
	} {
		if got := choices(glob); got != want {
			t.Errorf("%.40s has %d choices, and not %d", glob, got, want)
		}
	}
}
