package console

import (
	"fmt"
	"html/template"
	"reflect"
	"strconv"
	"strings"
	"time"
	"unicode"
	"unicode/utf8"

	"github.com/winnow/winnow/internal/config"
	"github.com/winnow/winnow/internal/scan"
	"github.com/winnow/winnow/internal/words"
)

// functions are those that templates may call. None returns markup.
var functions = template.FuncMap{
	"bytes":        config.FormatBytes,
	"count":        count,
	"date":         date,
	"duration":     words.Span,
	"join":         strings.Join,
	"keyField":     keyField,
	"lifetime":     lifetime,
	"lines":        words.Lines,
	"millis":       time.UnixMilli,
	"nodes":        nodes,
	"percent":      percent,
	"plural":       plural,
	"policy":       policyName,
	"sentence":     sentence,
	"show":         show,
	"topicPath":    topicPath,
	"when":         when,
	"firstHeaders": func(all []scan.Header) []scan.Header { return all[:min(len(all), shownHeaders)] },
	"showText":     func(text string) shown { return show([]byte(text), false) },
	"compacts":     func(policy string) bool { return strings.Contains(policy, "compact") },
	"minus":        func(a, b int64) int64 { return a - b },
}

// count takes any integer, or a pointer to one, since templates cannot call generic functions.
func count(n any) string { return words.Number(reflect.Indirect(reflect.ValueOf(n)).Int()) }

func plural(n any, noun string) string { return words.Count(reflect.ValueOf(n).Int(), noun) }

func percent(ratio float64) string { return strconv.FormatFloat(100*ratio, 'f', 0, 64) + "%" }

func date(t time.Time) string { return t.UTC().Format("2006-01-02 15:04:05 UTC") }

// moment is what the "time" template draws.
type moment struct{ Machine, Date, Relative string }

func when(now, t time.Time) moment {
	m := moment{Machine: t.UTC().Format(time.RFC3339), Date: date(t), Relative: "now"}
	switch ms := (t.UnixMilli() - now.UnixMilli()) / 1000 * 1000; {
	case ms > 0:
		m.Relative = "in " + config.FormatDurationMs(ms)
	case ms < 0:
		m.Relative = config.FormatDurationMs(-ms) + " ago"
	}
	return m
}

func lifetime(ms *int64) string {
	if ms == nil {
		return "no limit"
	}
	return words.AtMost(*ms)
}

func policyName(policy string) string {
	if policy == "" {
		return "keep all"
	}
	return strings.ReplaceAll(policy, ",", " + ")
}

func nodes(ids []int32) string {
	return strings.ReplaceAll(strings.Trim(fmt.Sprint(ids), "[]"), " ", ", ")
}

// sentence gives a phrase a capital and a full stop. It leaves the case of a
// leading name, such as retention.ms, alone.
func sentence(phrase string) string {
	if phrase == "" {
		return ""
	}
	if word, _, _ := strings.Cut(phrase, " "); !strings.ContainsFunc(strings.TrimRight(word, ",:"), notLetter) {
		first, size := utf8.DecodeRuneInString(phrase)
		phrase = string(unicode.ToUpper(first)) + phrase[size:]
	}
	if !strings.HasSuffix(phrase, ".") && !strings.HasSuffix(phrase, "?") {
		phrase += "."
	}
	return phrase
}

func notLetter(r rune) bool { return !unicode.IsLetter(r) }
