package redact

// This file tells a setting from code, by what stands around an assignment.

import (
	"strings"

	"github.com/mcpguard/mcpguard/internal/text/redaction"
)

// follows reports whether the name comes after one of these separators, and perhaps a space.
func (a *assignment) follows(separators string) bool {
	i := a.name.start - 1
	if is(a.text, i, ' ') {
		i--
	}
	return i >= 0 && strings.IndexByte(separators, a.text[i]) >= 0
}

var inMargin = classOf(" \t+-#:|" + digits + "→\ufeff")

// beginsLine allows for "export", a line's number, what grep puts before a line, and
// the marks of a diff, a list or a comment.
func (a *assignment) beginsLine() bool { return a.comesFirstAfter("\n") }

// beginsLineOrString is also true in the first line of a file that a JSON string holds.
func (a *assignment) beginsLineOrString() bool { return a.comesFirstAfter("\n\"") }

func (a *assignment) comesFirstAfter(openers string) bool {
	before := strings.TrimSuffix(a.text[max(0, a.name.start-maxNameBytes):a.name.start], "export ")
	start := inMargin.skipBack(before, len(before))
	isFromGrep := is(before, start, ':') && digit.at(before, start+1) && is(before, digit.skip(before, start+1), ':')
	return start == 0 || strings.IndexByte(openers, before[start-1]) >= 0 || isFromGrep
}

// endsLine reports whether at most a comment follows the value, in its line or its string.
func (a *assignment) endsLine() bool {
	end := blank.skip(a.text, a.value.end)
	return end == len(a.text) || strings.IndexByte("\r\n#\"", a.text[end]) >= 0
}

// followsPair reports whether the word before the name is a pair too, as in "host=db password=…".
func (a *assignment) followsPair() bool {
	before, isApart := strings.CutSuffix(a.text[max(0, a.name.start-maxReread):a.name.start], " ")
	start := inPairValue.skipBack(before, len(before))
	return isApart && start < len(before) && is(before, start-1, '=') && letter.at(before, start-2)
}

var inPairValue = classOf(uppercase + lowercase + digits + "_-./")

// isData reports whether the name is written as in an env file, a flag, a URL or a
// connection string. Code seldom looks so.
func (a *assignment) isData() bool {
	name := a.text[a.name.start:a.name.end]
	isParameter := is(a.text, a.name.start-1, '?') || is(a.text, a.name.start-1, '&') && !is(a.text, a.name.start-2, '&')
	isProperty := upperDigit.at(name, 0) && !strings.Contains(name, ".")
	return a.tight && (isEnvName(name) || a.isFlag() || isParameter || isProperty && (a.follows(`;"'`) || a.beginsLine()))
}

// isSetting reports whether this is a line of an env or properties file, a flag, or a
// part of a URL or of a connection string, and so no code.
func (a *assignment) isSetting() bool {
	name := a.text[a.name.start:a.name.end]
	if !a.tight {
		return a.isDefault || name == "requirepass" && a.beginsLineOrString() && (a.quoted || a.endsLine())
	}
	// An indented line with a bare name is rather an argument in Python.
	isIndented := strings.HasSuffix(a.text[:a.name.start], "  ") && !strings.Contains(name, ".")
	isWholeLine := (a.beginsLineOrString() && !isIndented || a.followsPair()) && !a.isFollowedByCode()
	isFirstProperty := !a.quoted && is(a.text, a.value.end, ';') && (upperDigit.at(name, 0) || letter.at(a.text, a.value.end+1))
	isProperty := isFirstProperty || a.follows(";") && (!a.quoted || upperDigit.at(name, 0))
	isParameter := is(a.text, a.name.start-1, '?') || is(a.text, a.name.start-1, '&')
	return isEnvName(name) || a.isFlag() || isWholeLine || isProperty || isParameter
}

// isFollowedByCode reports whether the value is a name, or the beginning of a call,
// that a list or a statement goes on from.
func (a *assignment) isFollowedByCode() bool {
	return a.value.end < len(a.text) && strings.IndexByte(",;)", a.text[a.value.end]) >= 0 && inCall.skip(a.text[:a.value.end], a.value.start) == a.value.end
}

// isCode judges a value without quotes, outside a setting.
func (a *assignment) isCode() bool {
	name, value := a.text[a.name.start:a.name.end], a.text[a.value.start:a.value.end]
	isSpacedProperty := a.follows(";") && upperDigit.at(name, 0)
	isLineOfYAML := isVariable(name) && is(a.text, a.name.end, ':') && a.endsLine()
	switch {
	case beginsExpression.at(value, 0), readsVariable(value):
		return true
	case redaction.IsRandom(value):
		return false
	case a.isFollowedByCode() && !isSpacedProperty:
		return true
	case inPath.skip(value, 0) < len(value):
		return false
	}
	isField := strings.ContainsAny(value, ".>:") && !digit.at(value, len(value)-1)
	return isField || !isLineOfYAML && redaction.LabelOf(value) > redaction.Unknown && !strings.ContainsAny(value, digits)
}

var (
	inEnvName = classOf(uppercase + digits + "_")
	inPath    = classOf(uppercase + lowercase + digits + "_.$#:?->")
	inCall    = classOf(uppercase + lowercase + digits + "_(")
	opener    = classOf("([<")
	// beginsExpression are what no value of YAML begins with, unless it has quotes.
	beginsExpression = classOf("*&!@$[{(|>")
)

func isEnvName(name string) bool { return inEnvName.skip(name, 0) == len(name) }

// isVariable is true of DB_PASSWORD and env.DB_PASSWORD, but not of a word in capitals.
func isVariable(name string) bool {
	name = name[strings.LastIndexByte(name, '.')+1:]
	return isEnvName(name) && strings.Contains(name, "_")
}

// readsVariable reports whether value begins with a call, or with a field that holds the secret.
func readsVariable(value string) bool {
	path := value[:inPath.skip(value, 0)]
	if isApplied(value) || isArrowFunction(value) {
		return true
	}
	isField := strings.Contains(path, ".") && !redaction.IsRandom(path)
	return isField && (redaction.LabelOf(path) > redaction.Unknown || strings.Contains(path, "env."))
}

// isApplied reports whether value is a call, an index or a type with parameters, or
// as much of one as comes before a space or a quote.
func isApplied(value string) bool {
	end := inPath.skip(value, 0)
	name, rest := value[:end], value[end:]
	if name == "" || !opener.at(rest, 0) || strings.ContainsAny(rest, "!@#%^~") || redaction.IsRandom(name) {
		return false
	}
	closer := ")]>"[strings.IndexByte("([<", rest[0])]
	if strings.IndexByte(rest, closer) >= 0 {
		return !alnum.at(rest, len(rest)-1) || strings.Contains(rest, ").") || name == "function"
	}
	return len(rest) == 1 || strings.ContainsAny(rest, `"'`) || len(name) > 2 && redaction.IsPlain(name)
}

// isClearlyCode is [readsVariable] for a place where "Blume(2024)" is rather a password.
// It asks for more of what code has: a field, a name of several words, a string, or no argument.
func isClearlyCode(value string) bool {
	name := value[:inPath.skip(value, 0)]
	isSingle := alnum.skip(name, 0) == len(name) && (redaction.IsWord(name) || !redaction.IsPlain(name))
	hasBareArgument := alnum.at(value, len(name)+1) && !strings.ContainsAny(value, `"'`)
	return readsVariable(value) && (!isSingle || !hasBareArgument)
}

// isArrowFunction knows minified JavaScript's e=>f(e), whose body begins with a call or a block.
func isArrowFunction(value string) bool {
	parameter, body, found := strings.Cut(value, "=>")
	isName := found && parameter != "" && len(parameter) <= 3 && letter.skip(parameter, 0) == len(parameter)
	return isName && (is(body, 0, '{') || is(body, inPath.skip(body, 0), '('))
}
