package policy

import (
	"fmt"
	"net/url"
	"regexp"
	"strings"
	"unicode/utf8"

	"holdco/internal/pattern"
	"holdco/internal/yamlfile"
)

var (
	escapePattern = regexp.MustCompile(`%[0-9a-fA-F]{2}`)
	unreserved    = regexp.MustCompile(`^[A-Za-z0-9._~-]$`)
	parameters    = regexp.MustCompile(`;[^/]*`)
	slashes       = regexp.MustCompile(`[/\\]+`)
	wildcards     = strings.NewReplacer(`/\*\*/`, `/(.*/)?`, `\*\*`, `.*`, `\*`, `[^/]*`)
	keepEscaped   = strings.NewReplacer("%", "%25", "/", "%2F")
)

// CanonicalPath normalises the escaped path of a URL as RFC 3986 does, and drops any query. Rules are matched against this form,
// so it is also the form to forward.
func CanonicalPath(escaped string) (string, error) {
	if isPlain(escaped) {
		return escaped, nil
	}
	return normalize(escaped)
}

// isPlain is the fast path for most requests. It is true only for a path that is already canonical, and that every server reads
// alike.
func isPlain(p string) bool {
	return strings.HasPrefix(p, "/") && !strings.Contains(p, "//") && !strings.Contains(p, "/.") &&
		!strings.ContainsAny(p, `%?#;\`) && !strings.ContainsFunc(p, isControl)
}

func normalize(escaped string) (string, error) {
	p, _, _ := strings.Cut(escaped, "?")
	plain, err := url.PathUnescape(p)
	if err != nil || !strings.HasPrefix(p, "/") || strings.Contains(p, "#") || strings.ContainsFunc(plain, isControl) {
		return "", fmt.Errorf(`%s is not a URL's path: it must start with "/", with no "#", control character or stray "%%"`, yamlfile.Quote(p))
	}
	p = escapePattern.ReplaceAllStringFunc(p, func(escape string) string {
		if c := unescape(escape); unreserved.MatchString(c) {
			return c
		}
		return strings.ToUpper(escape)
	})
	return removeDots(p), nil
}

func isControl(r rune) bool { return r < ' ' || r == 0x7f }

// unescape decodes percent escapes that are already known to be well formed.
func unescape(s string) string {
	plain, _ := url.PathUnescape(s)
	return plain
}

func removeDots(p string) string {
	var kept []string
	segments := strings.Split(p[1:], "/")
	for i, segment := range segments {
		if segment != "." && segment != ".." {
			kept = append(kept, segment)
			continue
		}
		if segment == ".." && len(kept) > 0 {
			kept = kept[:len(kept)-1]
		}
		if i == len(segments)-1 {
			kept = append(kept, "")
		}
	}
	return "/" + strings.Join(kept, "/")
}

// Servers disagree on what a path means. A strict server keeps %2F, "//" and ";" as data. A lax server decodes twice, takes "\"
// for "/", and drops ";parameters". Netguard can't tell which kind it faces, and refusing every ambiguous path would break npm and
// GitLab. So a path is read both ways, and the rules must allow both readings.
const (
	strict = iota
	lax
)

func readings(canonical string) [2]string {
	if isPlain(canonical) {
		return [2]string{canonical, canonical}
	}
	return readBothWays(canonical)
}

func readBothWays(canonical string) [2]string {
	segments := strings.Split(canonical, "/")
	for i, segment := range segments {
		segments[i] = keepEscaped.Replace(unescape(segment))
	}
	loose := escapePattern.ReplaceAllStringFunc(unescape(canonical), unescape)
	loose = parameters.ReplaceAllString(slashes.ReplaceAllString(loose, "/"), "")
	return [2]string{strict: strings.Join(segments, "/"), lax: removeDots(slashes.ReplaceAllString(loose, "/"))}
}

// pathPattern holds two matchers: for a path as a strict server reads it, and as a lax server does. See the constants strict and lax.
type pathPattern [2]pathMatcher

// pathMatcher is a pattern's literal prefix, and a regular expression for the rest if it has a wildcard. Most paths already
// differ in the prefix, and so never run the expression.
type pathMatcher struct {
	start string
	rest  *pattern.Regexp
}

func (m pathMatcher) match(path string, work *pattern.Work) (bool, error) {
	rest, ok := strings.CutPrefix(path, m.start)
	switch {
	case !ok || path == "":
		return false, nil
	case m.rest == nil:
		return rest == "", nil
	}
	return m.rest.Match(rest, work)
}

func parsePathPattern(s string) (parsed pathPattern, err error) {
	if strings.Contains(s, "?") {
		return parsed, fmt.Errorf("%s has a query, which rules don't see; end it before the \"?\"", yamlfile.Quote(s))
	}
	if strings.HasPrefix(s, "**") {
		s = "/" + s
	}
	canonical, err := CanonicalPath(s)
	if err != nil {
		return parsed, err
	}
	both := readings(canonical)
	for i, reading := range both {
		if !utf8.ValidString(reading) || strings.Count(reading, "*") > strings.Count(s, "*") {
			return parsed, fmt.Errorf(`%s has an escape that is not text, or that stands for "*"`, yamlfile.Quote(s))
		}
		if i == lax && reading == both[strict] {
			parsed[lax] = parsed[strict]
		} else if parsed[i], err = newPathMatcher(reading); err != nil {
			return parsed, fmt.Errorf("%s %w", yamlfile.Quote(s), err)
		}
	}
	return parsed, nil
}

func newPathMatcher(reading string) (pathMatcher, error) {
	star := strings.IndexByte(reading, '*')
	if star < 0 {
		return pathMatcher{start: reading}, nil
	}
	// The slash before a wildcard is left out of the prefix, since "/**" may match nothing at all.
	start := reading[:strings.LastIndexByte(reading[:star], '/')]
	body, below := strings.CutSuffix(reading[len(start):], "/**")
	expr := wildcards.Replace(regexp.QuoteMeta(body))
	if below {
		expr += `(/.*)?`
	}
	rest, err := pattern.Parse(`(?s)^` + expr + `$`)
	return pathMatcher{start, rest}, err
}
