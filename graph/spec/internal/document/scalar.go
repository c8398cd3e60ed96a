package document

import (
	"encoding/base64"
	"errors"
	"fmt"
	"math"
	"regexp"
	"strconv"
	"strings"
	"unicode/utf8"

	"go.yaml.in/yaml/v3"
)

var decimal = regexp.MustCompile(`^[-+]?(\d+\.?\d*|\.\d+)([eE][-+]?\d+)?$`)

// scalar resolves a scalar as kubectl does: by YAML 1.1, except that dates stay text.
func scalar(n *yaml.Node) (any, error) {
	if n.Style == 0 {
		return plain(n.Value)
	}
	if n.Style&yaml.TaggedStyle == 0 {
		return n.Value, nil
	}
	switch n.Tag {
	case "!!binary":
		data, err := base64.StdEncoding.DecodeString(strings.Join(strings.Fields(n.Value), ""))
		if err != nil || !utf8.Valid(data) {
			return nil, errors.New("a !!binary value must be UTF-8 text in base64")
		}
		return string(data), nil
	case "!!null", "!!bool", "!!int", "!!float":
		value, err := plain(n.Value)
		want := map[string]string{"!!null": "null", "!!bool": "a boolean", "!!int": "a number", "!!float": "a number"}[n.Tag]
		if err == nil && Describe(value) != want {
			err = fmt.Errorf("the value is tagged %s, but is %s", n.Tag, Describe(value))
		}
		return value, err
	}
	return n.Value, nil
}

func plain(text string) (any, error) {
	switch text {
	case "", "~", "null", "Null", "NULL":
		return nil, nil
	case "true", "True", "TRUE", "yes", "Yes", "YES", "y", "Y", "on", "On", "ON":
		return true, nil
	case "false", "False", "FALSE", "no", "No", "NO", "n", "N", "off", "Off", "OFF":
		return false, nil
	case ".nan", ".NaN", ".NAN", ".inf", ".Inf", ".INF", "+.inf", "+.Inf", "+.INF", "-.inf", "-.Inf", "-.INF":
		return nil, fmt.Errorf("%s is not a number that Kubernetes can store: put it in quotes if it is text", text)
	}
	if !strings.ContainsAny(text[:1], "0123456789+-.") {
		return text, nil
	}
	digits := strings.ReplaceAll(text, "_", "")
	if text[0] == '.' {
		if f, err := strconv.ParseFloat(text, 64); err == nil {
			return Number(f), nil
		}
		return text, nil
	}
	if i, err := strconv.ParseInt(digits, 0, 64); err == nil {
		return i, nil
	}
	if u, err := strconv.ParseUint(digits, 0, 64); err == nil {
		return float64(u), nil
	}
	if decimal.MatchString(digits) {
		if f, err := strconv.ParseFloat(digits, 64); err == nil {
			return Number(f), nil
		}
	}
	return text, nil
}

// Number returns f as it would come back from JSON: an integer if it is whole.
func Number(f float64) any {
	if f == math.Trunc(f) && math.Abs(f) < 1<<53 {
		return int64(f)
	}
	return f
}
