package engine

import (
	"encoding/hex"
	"math"
	"regexp"
	"strconv"
	"strings"
	"time"
	"unicode/utf8"
)

// A Class is a family of column types that take the same values.
type Class int

// The classes.
const (
	// ClassOther is any type that is not known to compare without fail.
	ClassOther Class = iota
	ClassText
	ClassInteger
	ClassNumber
	ClassBoolean
	ClassUUID
	ClassTime
	// ClassAny is a SQLite column that holds values of any type as they come.
	ClassAny
)

var classes = func() map[string]Class {
	byName := map[string]Class{}
	for class, names := range map[Class]string{
		ClassText:    "text char character varchar bpchar name tinytext mediumtext longtext enum binary varbinary",
		ClassInteger: "int integer tinyint smallint mediumint bigint",
		ClassNumber:  "numeric decimal real float double",
		ClassBoolean: "boolean",
		ClassUUID:    "uuid",
		ClassTime:    "date datetime timestamp",
	} {
		for name := range strings.FieldsSeq(names) {
			byName[name] = class
		}
	}
	return byName
}()

// ClassOf returns the class of a type as the dialect prints it.
func ClassOf(dialect, columnType string) Class {
	name := strings.ToLower(columnType)
	if dialect == "sqlite" {
		return affinityClass(name)
	}
	if strings.HasSuffix(name, "]") {
		return ClassOther
	}
	if end := strings.IndexAny(name, " ("); end >= 0 {
		name = name[:end]
	}
	return classes[name]
}

// affinityClass follows SQLite's own rules, in their order.
func affinityClass(name string) Class {
	has := func(part string) bool { return strings.Contains(name, part) }
	switch {
	case has("int"):
		return ClassInteger
	case has("char"), has("clob"), has("text"):
		return ClassText
	case has("real"), has("floa"), has("doub"), has("numeric"), has("decimal"): //nolint:misspell // SQLite looks for these four letters
		return ClassNumber
	case has("bool"):
		return ClassBoolean
	}
	return ClassAny
}

var (
	decimalNumber = regexp.MustCompile(`^-?(0|[1-9][0-9]{0,29})(\.[0-9]{1,30})?$`)
	timeLayouts   = []string{time.DateOnly, time.DateTime, "2006-01-02T15:04:05", "2006-01-02 15:04"}
)

// Convert returns v as a value of the class, unless anything would be lost or
// guessed: "7" is an integer, but "7f3a", "07" and 7.5 are not.
func (c Class) Convert(v Value) (Value, bool) {
	if v.Kind == Null || !utf8.ValidString(v.Text) || strings.ContainsRune(v.Text, 0) {
		return Value{}, false
	}
	switch c {
	case ClassText:
		return Value{Text, v.Text}, v.Kind == Text || v.Kind == Integer
	case ClassInteger:
		n := Number(v.Text)
		unsigned, err := strconv.ParseUint(v.Text, 10, 64)
		return n, decimalNumber.MatchString(v.Text) && (n.Kind == Integer || err == nil && unsigned > math.MaxInt64)
	case ClassNumber:
		return Number(v.Text), decimalNumber.MatchString(v.Text)
	case ClassBoolean:
		return Value{Boolean, v.Text}, v.Text == "true" || v.Text == "false"
	case ClassUUID:
		digits, err := hex.DecodeString(strings.ReplaceAll(v.Text, "-", ""))
		return v, v.Kind == Text && err == nil && len(digits) == 16 && len(v.Text) == 36 &&
			v.Text[8] == '-' && v.Text[13] == '-' && v.Text[18] == '-' && v.Text[23] == '-'
	case ClassTime:
		for _, layout := range timeLayouts {
			if t, err := time.Parse(layout, v.Text); err == nil && t.Year() > 0 && !strings.Contains(v.Text, ",") {
				return v, v.Kind == Text
			}
		}
	case ClassAny:
		return v, v.Kind != Decimal || decimalNumber.MatchString(v.Text)
	case ClassOther:
	}
	return Value{}, false
}
