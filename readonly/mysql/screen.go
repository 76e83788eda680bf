package mysql

import (
	"slices"
	"strings"
	"unicode/utf8"

	"github.com/mcpguard/mcpguard/readonly"
	"github.com/mcpguard/mcpguard/readonly/internal/sqlconn"
)

// rules say what a statement may hold beyond a query with harmless functions.
type rules struct {
	// handler admits what trusted code needs: placeholders, system variables,
	// index hints, SHOW and EXPLAIN.
	handler bool
	// extra holds the policy's further functions.
	extra []string
	// stored holds the stored functions of database, in upper case.
	database string
	stored   map[string]bool
}

// screen refuses what the tokens alone show to be out of bounds. It does not
// rely on the parser, which skips some of what a server would run.
func (s *statement) screen() error {
	ts := s.tokens
	if !utf8.ValidString(s.sql) {
		return sqlconn.Errorf(readonly.CodeSyntax, "The query is not valid UTF-8.")
	}
	if first := ts.at(0).key; otherStatements[first] && !s.describes() {
		return sqlconn.ErrWrite()
	}
	for i := range ts {
		t := &ts[i]
		switch {
		case t.key == ";", t.key == ":=", writeWords[t.key]:
			return sqlconn.ErrWrite()
		case t.kind == tokExecutable:
			return sqlconn.Errorf(readonly.CodePolicy, "Executable comments and optimizer hints are not allowed. Remove the comment.")
		case t.kind == tokVariable && (!s.handler || !strings.HasPrefix(t.text, "@@")):
			return sqlconn.Errorf(readonly.CodePolicy, "Variables are not allowed. Use a literal, a CTE or a window function instead.")
		case t.key == "?" && !s.handler:
			return sqlconn.Errorf(readonly.CodeSyntax, "The query has a ? placeholder. Write the value itself.")
		case t.kind == tokInvalid:
			return s.syntaxError(i)
		}
	}
	if len(ts) == 0 {
		return sqlconn.ErrEmpty()
	}
	return nil
}

// describes reports whether a handler's statement is a SHOW or an EXPLAIN.
func (s *statement) describes() bool {
	return s.handler && slices.Contains([]string{"SHOW", "EXPLAIN", "DESCRIBE", "DESC"}, s.tokens.at(0).key)
}

// checkCalls looks at every name in front of a parenthesis. It must be syntax,
// a name with its columns, or an allowed function.
func (s *statement) checkCalls() error {
	ts := s.tokens
	for i := range ts {
		t := &ts[i]
		if !t.isName() || ts.at(i+1).key != "(" {
			continue
		}
		name, before := t.name(), ts.at(i-1).key
		if before == "." {
			name = ts.at(i-2).name() + "." + name
		}
		switch {
		case before != "." && s.builtIn(t.key):
			s.joinToNext(i) // count (1), with its space, calls a stored function
		case before != "." && (isSyntax(ts, i) || namesColumns(ts, i)):
		default:
			if err := s.checkExtraCall(i, name); err != nil {
				return err
			}
		}
	}
	return nil
}

func isSyntax(ts tokens, i int) bool {
	word := ts[i].key
	return syntaxWords[word] || word == "ROW" || slices.Contains(syntaxAfter[word], ts.at(i-1).key) ||
		(word == "DATETIME" || word == "NCHAR") && takesType[ts.caller(i)] ||
		columnTypes[word] && ts.caller(i) == "COLUMNS" && ts.at(i-1).isName()
}

// namesColumns reports whether token i is t in WITH t(a) AS (…) or (…) AS t(a).
// No expression can stand in either place.
func namesColumns(ts tokens, i int) bool {
	end := ts[i+1].partner
	return ts.at(end+1).key == "AS" && ts.at(end+2).key == "(" ||
		ts.at(i-1).key == ")" || ts.at(i-1).key == "AS" && ts.at(i-2).key == ")"
}

func (s *statement) builtIn(word string) bool {
	if s.handler { // only a handler's session has a default database to find a stored function in
		return commonFunctions[word] || sessionFunctions[word] || optionalFunctions[word] && !s.stored[word]
	}
	return commonFunctions[word] || optionalFunctions[word]
}

// checkExtraCall admits a function that the policy adds. A stored function gets
// its database's name, since the session has no default one.
func (s *statement) checkExtraCall(i int, name string) error {
	qualified := s.tokens.at(i-1).key == "."
	schema, function := s.database, s.tokens[i].name()
	if qualified {
		schema = s.tokens.at(i - 2).name()
	}
	isStored := !qualified && s.stored[upperASCII(function)]
	for _, extra := range s.extra {
		extraSchema, extraFunction, hasSchema := strings.Cut(extra, ".")
		if !hasSchema {
			extraSchema, extraFunction = s.database, extra
		}
		if extraSchema != schema || upperASCII(extraFunction) != upperASCII(function) || hasSchema && !qualified && !isStored {
			continue
		}
		if isStored {
			s.replace(i, quoteName(schema)+"."+quoteName(function))
		}
		s.callsExtra = true
		return nil
	}
	if s.tokens[i].quoted() {
		name = quoteName(name)
	}
	return unknownFunction(name)
}

func unknownFunction(name string) error {
	return sqlconn.Errorf(readonly.CodePolicy, "The function %.80s is not allowed. Use common built-in functions, unquoted and unqualified.", name)
}
