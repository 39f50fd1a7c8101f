package yamlfile

import (
	"fmt"
	"math/big"
	"strings"
	"time"
	"unicode"

	"github.com/dustin/go-humanize"

	"holdco/internal/lazyre"
)

// Size is a number of bytes, written like 2GiB or 512 MB.
type Size int64

// Count is a whole number, written like 1M or 1_000_000.
type Count int64

// Duration is a length of time, written like 90s, 1h30m or 2 days.
type Duration time.Duration

var (
	// A comma or a space counts as a separator only between groups of three, so "1,5" is refused
	// and not read as 15.
	numberPattern   = lazyre.New(`^[+-]?(\d+(_\d+)*|[1-9]\d{0,2}([, ]\d{3})+|\B)(\.\d+)?([eE][+-]?\d{1,2})?$`)
	dottedThousands = lazyre.New(`^[1-9]\d{0,2}\.\d{3}$`)
	durationPart    = lazyre.New(`^(\d*\.?\d+) *([a-zµ]+) *`)
	separators      = strings.NewReplacer("_", "", ",", "", " ", "")

	countUnits    = map[string]int64{"k": 1e3, "thousand": 1e3, "m": 1e6, "million": 1e6, "b": 1e9, "g": 1e9, "billion": 1e9}
	durationUnits = map[string]time.Duration{
		"ns": 1, "us": time.Microsecond, "µs": time.Microsecond, "ms": time.Millisecond,
		"s": time.Second, "sec": time.Second, "second": time.Second, "seconds": time.Second,
		"m": time.Minute, "min": time.Minute, "minute": time.Minute, "minutes": time.Minute,
		"h": time.Hour, "hr": time.Hour, "hour": time.Hour, "hours": time.Hour,
		"d": 24 * time.Hour, "day": 24 * time.Hour, "days": 24 * time.Hour,
	}
)

// UnmarshalText takes decimal (MB) and binary (MiB) units. A bare number is bytes.
func (s *Size) UnmarshalText(text []byte) error {
	digits, unit := splitUnit(string(text))
	number, ok := parseNumber(digits)
	scale, err := humanize.ParseBytes("1" + unit)
	if !ok || err != nil || number.Sign() < 0 || unit == "" && !number.IsInt() {
		return fmt.Errorf("%s is not a size; write it like 512MiB or 1.5 GB", Quote(string(text)))
	}
	return scaled((*int64)(s), number, int64(scale), string(text))
}

// UnmarshalText takes the suffixes k, M and B.
func (c *Count) UnmarshalText(text []byte) error {
	digits, unit := splitUnit(string(text))
	number, ok := parseNumber(digits)
	scale, known := countUnits[strings.ToLower(unit)]
	if !ok || number.Sign() < 0 || unit != "" && !known {
		return fmt.Errorf("%s is not a count; write it like 250k, 1.5M or 1_000_000", Quote(string(text)))
	}
	if unit != "" {
		return scaled((*int64)(c), number, scale, string(text))
	}
	n, err := parseWhole(digits)
	*c = Count(n)
	return err
}

// UnmarshalText takes what Go writes, and also days, spaces and whole words.
func (d *Duration) UnmarshalText(text []byte) error {
	rest, total := strings.ToLower(oneSpace(string(text))), new(big.Rat)
	for done := rest == "0"; !done; done = rest == "" {
		part := durationPart().FindStringSubmatch(rest)
		if part == nil || durationUnits[part[2]] == 0 || len(rest) > maxNumber {
			return fmt.Errorf("%s is not a length of time; write it like 90s, 1h30m or 2d", Quote(string(text)))
		}
		number, _ := new(big.Rat).SetString(part[1])
		total.Add(total, number.Mul(number, big.NewRat(int64(durationUnits[part[2]]), 1)))
		rest = rest[len(part[0]):]
	}
	return scaled((*int64)(d), total, 1, string(text))
}

// Number parses a number that may have digit separators. It is for callers' own types that add a unit.
func Number(text string) (value float64, ok bool) {
	number, ok := parseNumber(text)
	if ok {
		value, _ = number.Float64()
	}
	return value, ok
}

const maxNumber = 64 // characters

func oneSpace(s string) string { return strings.Join(strings.Fields(s), " ") }

func splitUnit(s string) (digits, unit string) {
	s = oneSpace(s)
	digits = strings.TrimRightFunc(s, unicode.IsLetter)
	return digits, s[len(digits):]
}

func parseNumber(s string) (*big.Rat, bool) {
	s = oneSpace(s)
	if len(s) > maxNumber || !numberPattern.MatchString(s) {
		return nil, false
	}
	return new(big.Rat).SetString(separators.Replace(s))
}

func parseWhole(s string) (n int64, err error) {
	number, ok := parseNumber(s)
	if dottedThousands.MatchString(s) {
		return 0, fmt.Errorf("%s could be read in two ways; write it without the dot", Quote(s))
	}
	if !ok || !number.IsInt() {
		return 0, fmt.Errorf("%s is not a whole number", Quote(s))
	}
	err = scaled(&n, number, 1, s)
	return n, err
}

// scaled stores number times scale, rounded toward zero.
func scaled(into *int64, number *big.Rat, scale int64, text string) error {
	n := new(big.Int).Mul(number.Num(), big.NewInt(scale))
	if !n.Quo(n, number.Denom()).IsInt64() {
		return outOfRange(text)
	}
	*into = n.Int64()
	return nil
}

func outOfRange(text string) error { return fmt.Errorf("%s is out of range", Quote(text)) }
