package readonly

import (
	"encoding/json"
	"fmt"
	"math"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"github.com/mcpguard/mcpguard/internal/sql/engine"
)

// This file handles :name in the operator's SQL, and the values that it stands for.

// A parameter is one place where the text has :name.
type parameter struct {
	name        string
	placeholder engine.Placeholder
	// start is the offset of its colon.
	start int
	// list says that it is all of an IN (…), besideText that it is compared with a
	// string literal, and count that it is the number of a LIMIT or OFFSET.
	list, besideText, count bool
	array                   arrayUse
}

var (
	parameterName = regexp.MustCompile(`^:[A-Za-z_]\w*`)
	beforeCount   = engine.WordSet(`limit offset first next`)
)

// findParameters finds each :name outside strings, names and comments.
func findParameters(sql string, tokenize func(string) []engine.Token) []parameter {
	o := operatorSQL{text: sql, tokens: tokenize(sql)}
	isText := func(operator, operand int) bool {
		return slices.Contains([]string{"=", "<>", "!="}, o.word(operator)) && strings.HasPrefix(o.word(operand), "'")
	}
	var parameters []parameter
	for i, t := range o.tokens {
		name := parameterName.FindString(sql[t.Start:])
		if name == "" || t.Start > 0 && sql[t.Start-1] == ':' {
			continue
		}
		after := i
		for after < len(o.tokens) && o.tokens[after].Start < t.Start+len(name) {
			after++
		}
		parameters = append(parameters, parameter{
			name: name[1:], placeholder: engine.NewPlaceholder(), start: t.Start,
			list:       o.word(i-2) == "in" && o.word(i-1) == "(" && o.word(after) == ")",
			besideText: isText(i-1, i-2) || isText(after, after+1),
			count:      beforeCount[o.word(i-1)] || o.word(i-1) == "," && (o.word(i-3) == "limit" || o.word(i-4) == "limit"),
			array:      o.arrayUseOf(i, after-1),
		})
	}
	return parameters
}

// replacedBy returns the edit that puts text in the place of :name.
func (p parameter) replacedBy(text string) engine.Edit {
	return engine.Edit{Start: p.start, End: p.start + len(":"+p.name), Text: " " + text + " "}
}

// withPlaceholders replaces each parameter by its placeholder.
func withPlaceholders(sql string, tokenize func(string) []engine.Token) (string, []parameter) {
	parameters := findParameters(sql, tokenize)
	edits := make([]engine.Edit, len(parameters))
	for i, p := range parameters {
		edits[i] = p.replacedBy(string(p.placeholder))
	}
	return engine.Apply(sql, edits), parameters
}

// withNames undoes withPlaceholders in a message or a column's name.
func withNames(text string, parameters []parameter) string {
	for _, p := range parameters {
		text = strings.ReplaceAll(text, string(p.placeholder), ":"+p.name)
	}
	return text
}

// A claimUse is a parameter that takes a claim, in the type of a column.
type claimUse struct {
	parameter
	column *engine.Column
}

// claimUses finds the column that each parameter is compared with.
func (t *tracer) claimUses(parameters []parameter) ([]claimUse, error) {
	columns := map[engine.Placeholder]*engine.Column{}
	for _, found := range t.tests {
		for _, v := range found.Values {
			if placeholder, ok := v.Placeholder(); ok {
				columns[placeholder] = found.column.source
			}
		}
	}
	uses := make([]claimUse, len(parameters))
	for i, p := range parameters {
		c := columns[p.placeholder]
		switch {
		case c == nil && p.besideText:
			c = &engine.Column{Class: engine.ClassText}
		case c == nil:
			return nil, fmt.Errorf("the claim :%[1]s has no type here; compare it with a column, without a cast, as in id = :%[1]s or id IN (:%[1]s)", p.name)
		case t.classOf(c) == engine.ClassOther && !t.serverConverts():
			return nil, fmt.Errorf("the claim :%s cannot be converted to %s, the type of %s", p.name, c.Type, c.Name)
		}
		uses[i] = claimUse{p, c}
	}
	return uses, nil
}

// serverConverts reports whether the engine itself refuses text that is no value
// of a column's type. The others would take 'acme' for 0.
func (a *access) serverConverts() bool { return a.dialect.Name == "postgres" }

// convert returns v in the type of c, unless anything would be lost or guessed.
func (a *access) convert(c *engine.Column, v engine.Value) (engine.Value, bool) {
	class := a.classOf(c)
	if class == engine.ClassOther && a.serverConverts() {
		class = engine.ClassText
	}
	return class.Convert(v)
}

// claimValues returns a caller's claim for one use.
func (a *access) claimValues(caller *Caller, use claimUse) ([]engine.Value, error) {
	claim, ok := caller.claim(use.name)
	if !ok {
		return nil, errorf(CodePolicy, "The caller has no %q claim, which the policy needs for this query. Ask the server's operator.", use.name)
	}
	values, ok := valuesFrom(claim, use.list)
	for i := 0; ok && i < len(values); i++ {
		values[i], ok = a.convert(use.column, values[i])
	}
	if !ok {
		return nil, errorf(CodePolicy, "The caller's %q claim is not of the type that the policy needs. Ask the server's operator.", use.name)
	}
	return values, nil
}

const maxListValues = 1000

// isList reports whether given is one of the slices that valuesFrom takes.
func isList(given any) bool {
	switch given.(type) {
	case []any, []string, []int, []int64:
		return true
	}
	return false
}

// valuesFrom takes a value as encoding/json gives it, or a Go string or number.
// With list it also takes a slice of those.
func valuesFrom(given any, list bool) (values []engine.Value, ok bool) {
	switch given := given.(type) {
	case []any:
		return eachValue(given, list)
	case []string:
		return eachValue(given, list)
	case []int:
		return eachValue(given, list)
	case []int64:
		return eachValue(given, list)
	}
	v, ok := valueFrom(given)
	return []engine.Value{v}, ok
}

func eachValue[T any](given []T, ok bool) ([]engine.Value, bool) {
	if !ok || len(given) > maxListValues {
		return nil, false
	}
	values := make([]engine.Value, len(given))
	for i := 0; ok && i < len(given); i++ {
		values[i], ok = valueFrom(given[i])
	}
	return values, ok
}

func valueFrom(given any) (engine.Value, bool) {
	switch v := given.(type) {
	case nil:
		return engine.Value{Kind: engine.Null}, true
	case string:
		return engine.ClassText.Convert(engine.Value{Kind: engine.Text, Text: v})
	case bool:
		return engine.Value{Kind: engine.Boolean, Text: strconv.FormatBool(v)}, true
	case int, int32, int64, uint, uint32, uint64:
		return engine.Number(fmt.Sprint(v)), true
	case json.Number:
		if strings.ContainsAny(v.String(), "eE") || strings.HasSuffix(v.String(), ".0") {
			f, err := v.Float64()
			number, ok := valueFrom(f)
			return number, ok && err == nil
		}
		return engine.ClassNumber.Convert(engine.Number(v.String()))
	case float64:
		// A larger one may have been rounded to another tenant's number.
		number, ok := engine.ClassNumber.Convert(engine.Number(strconv.FormatFloat(v, 'f', -1, 64)))
		return number, ok && math.Abs(v) <= engine.MaxExactInt
	}
	return engine.Value{}, false
}
