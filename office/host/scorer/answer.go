package scorer

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"strconv"
	"strings"

	"holdco/internal/lazyre"
	"holdco/office/internal/prompt"
)

// This file reads a score out of what a program wrote or a model replied. Each error continues a sentence that names the text.

const (
	// maxReason is the most characters that are kept of a reason.
	maxReason = 2000
	// maxObjects is the most places in a reply at which a JSON object is looked for.
	maxObjects = 1000
)

var (
	// decimal is a number as people and programs such as bc write it. Unlike strconv, it leaves out NaN, Inf and hexadecimal.
	decimal = lazyre.New(`^[+-]?(\d+\.?\d*|\.\d+)([eE][+-]?\d+)?$`)
	// objectStart matches the start of a JSON object that has a key.
	objectStart = lazyre.New(`\{\s*"`)
	// statedScore matches a score that is given outside valid JSON, as in `Score: 1` or `{'score': 1}`.
	statedScore = lazyre.New(`(?i)\bscore\b["'*\\]*\s*[:=][\s"'*]*(\d*\.?\d+)`)
	// thinking matches the reasoning that some servers leave at the start of a reply.
	thinking = lazyre.New(`(?s)^\s*<think>.*?</think>`)
	// fenced matches a text that is one block of code in Markdown.
	fenced = lazyre.New("(?s)^```[A-Za-z]*\\s(.*)```$")
)

// parseAnswer reads a text that is one number, or one JSON object with a score and perhaps a reason.
func parseAnswer(text string) (score float64, reason string, err error) {
	text = strings.TrimSpace(strings.TrimPrefix(text, "\ufeff"))
	switch {
	case text == "":
		return 0, "", errors.New("is empty")
	case text[0] != '{':
		score, err = parseScore(text)
		return score, "", err
	case !json.Valid([]byte(text)):
		return 0, "", fmt.Errorf("is not valid JSON: %q", prompt.Clip(text, 200))
	}
	return parseObject([]byte(text))
}

func parseScore(text string) (float64, error) {
	if !decimal.MatchString(text) {
		return 0, fmt.Errorf("has %q in place of a number", prompt.Clip(text, 200))
	}
	score, err := strconv.ParseFloat(text, 64)
	if err != nil || score < 0 || score > 1 {
		return 0, fmt.Errorf("has the score %s, which is not from 0 to 1", prompt.Clip(text, 40))
	}
	return score + 0, nil // Adding zero turns -0 into 0.
}

var errNoScore = errors.New("has no score")

// parseObject reads a valid JSON object. It reads the keys one by one, since json.Unmarshal would take the last of two scores.
func parseObject(object []byte) (score float64, reason string, err error) {
	in := json.NewDecoder(bytes.NewReader(object))
	_, _ = in.Token() // This is the opening brace.
	scores := 0
	for in.More() {
		key, _ := in.Token()
		var value json.RawMessage
		_ = in.Decode(&value)
		switch name, _ := key.(string); strings.ToLower(name) {
		case "score":
			scores++
			if score, err = parseScore(strings.Trim(string(value), `"`)); err != nil {
				return 0, "", err
			}
		case "reason":
			if json.Unmarshal(value, &reason) != nil {
				reason = string(value)
			}
		}
	}
	switch {
	case scores == 0:
		return 0, "", errNoScore
	case scores > 1:
		return 0, "", errors.New("has more than one score")
	}
	return score, prompt.Clip(reason, maxReason), nil
}

// parseReply reads a model's reply. It accepts a code fence, and prose around a JSON object. But that prose may quote the evidence, in
// which a worker may have planted a score. So all scores in the reply must agree, and an object amid prose must not be a mere quotation
// or example.
func parseReply(reply string, evidence []byte) (score float64, reason string, err error) {
	reply = strings.TrimSpace(thinking().ReplaceAllString(reply, ""))
	whole := reply
	if inner := fenced().FindStringSubmatch(reply); inner != nil {
		whole = strings.TrimSpace(inner[1])
	}
	if whole == "" || decimal.MatchString(whole) || whole[0] == '{' && json.Valid([]byte(whole)) {
		return parseAnswer(whole)
	}
	objects, prose, err := splitObjects(reply)
	if err != nil {
		return 0, "", err
	}
	var scores []float64
	original, standsAlone := false, false
	evidence = squeeze(evidence)
	for _, object := range objects {
		found, why, err := parseObject(object)
		if errors.Is(err, errNoScore) {
			prose += string(object)
			continue
		} else if err != nil {
			return 0, "", err
		}
		scores, score, reason = append(scores, found), found, why
		original = original || !bytes.Contains(evidence, squeeze(object))
		standsAlone = standsAlone || why != "" || startsALine(reply, object)
	}
	if len(scores) == 0 {
		return 0, "", errors.New("has no JSON object with a score")
	}
	for _, stated := range statedScore().FindAllStringSubmatch(prose, -1) {
		other, _ := strconv.ParseFloat(stated[1], 64) // The pattern matches only numbers.
		scores = append(scores, other)
	}
	for _, other := range scores {
		if other != score {
			return 0, "", fmt.Errorf("is ambiguous, as it has the scores %v and %v", other, score)
		}
	}
	if !original {
		return 0, "", errors.New("has only a score that it quotes from the evidence")
	}
	if !standsAlone {
		return 0, "", errors.New("only mentions a score in a sentence, and gives no reason")
	}
	return score, reason, nil
}

func startsALine(text string, object []byte) bool {
	before, _, _ := strings.Cut(text, string(object))
	return strings.TrimSpace(before[strings.LastIndexByte(before, '\n')+1:]) == ""
}

// splitObjects returns the outermost JSON objects in a text, and the rest of the text.
func splitObjects(text string) (objects []json.RawMessage, rest string, err error) {
	var prose strings.Builder
	for range maxObjects {
		at := objectStart().FindStringIndex(text)
		if at == nil {
			return objects, prose.String() + text, nil
		}
		var object json.RawMessage
		switch err := json.NewDecoder(strings.NewReader(text[at[0]:])).Decode(&object); {
		case errors.Is(err, io.ErrUnexpectedEOF):
			return nil, "", errors.New("ends in the middle of a JSON object")
		case err != nil:
			prose.WriteString(text[:at[0]+1])
			text = text[at[0]+1:]
		default:
			objects = append(objects, object)
			prose.WriteString(text[:at[0]])
			text = text[at[0]+len(object):]
		}
	}
	return nil, "", fmt.Errorf("has more than %d JSON objects", maxObjects)
}

// squeeze removes the white space and the escapes in which a quotation may differ from its source.
func squeeze(text []byte) []byte {
	return []byte(strings.NewReplacer(`\n`, "", `\t`, "", `\`, "", " ", "", "\n", "", "\t", "", "\r", "").Replace(string(text)))
}
