package playbook

import (
	"encoding/json"
	"errors"
	"fmt"
	"regexp"
	"strings"

	"holdco/internal/pattern"
	"holdco/internal/yamlfile"
)

// This file lets a playbook stand in for the model of a scorer.

const (
	maxVerdicts = 100
	// maxVerdictSize limits the total size of the verdicts' regular expressions, each of which may be run over megabytes of evidence.
	maxVerdictSize = 5000
)

// verdict is an answer that a judge gives if Match is found in the evidence. With no Match it always fits.
type verdict struct {
	Match  *expression `yaml:"match"`
	Score  *float64    `yaml:"score"`
	Reason string      `yaml:"reason,verbatim"`

	re *regexp.Regexp
}

// CheckJudge checks a user's playbook as Parse does, and also refuses it if it can't stand in for a scorer's model.
func CheckJudge(name string, data []byte) error {
	p, err := Parse(name, data)
	if err == nil && len(p.Judge) == 0 {
		return &yamlfile.Error{File: name, Msg: errNoVerdicts.Error()}
	}
	return err
}

var errNoVerdicts = errors.New("this playbook can't give a score; add a list such as `judge: [{match: TEXT, score: 1}, {score: 0}]`")

func (p *Playbook) checkVerdicts() error {
	if len(p.Judge) > maxVerdicts {
		return yamlfile.Fieldf("judge", "has more than %d entries; use fewer", maxVerdicts)
	}
	size := 0
	for i, v := range p.Judge {
		key, last := fmt.Sprint("judge.", i), i == len(p.Judge)-1
		switch {
		case v == nil || v.Score == nil:
			return yamlfile.Fieldf(key, "has no score; give it one from 0 to 1")
		case !(*v.Score >= 0 && *v.Score <= 1):
			return yamlfile.Fieldf(key+".score", "must be from 0 to 1")
		case v.Match == nil && !last:
			return yamlfile.Fieldf(key, "has no match, so the entries after it would never be used; move it to the end")
		case v.Match != nil && last:
			return yamlfile.Fieldf(key, "the last entry is the answer when nothing matches; add one with no match, such as {score: 0}")
		case last:
			continue
		}
		checked, err := pattern.Check(v.Match.text)
		if err == nil {
			v.re, err = regexp.Compile(v.Match.text)
		}
		if err != nil {
			return yamlfile.Fieldf(key+".match", "%s %v", yamlfile.Quote(v.Match.text), err)
		}
		size += checked.Size
		if size > maxVerdictSize {
			return yamlfile.Fieldf(key+".match", "with this one, the regular expressions are over the limit of %d in size; use fewer, or shorter ones", maxVerdictSize)
		}
	}
	p.weight += size
	return nil
}

// judge returns the first verdict that fits the evidence, as a model would write it.
func (p *Playbook) judge(messages []message) (string, error) {
	var evidence strings.Builder
	for _, m := range messages {
		evidence.WriteString(m.Text)
	}
	for _, v := range p.Judge {
		if v.re == nil || v.re.MatchString(evidence.String()) {
			text, err := json.Marshal(map[string]any{"score": *v.Score, "reason": v.Reason})
			return string(text), err
		}
	}
	return "", errNoVerdicts
}
