package readonly

import (
	"regexp"
	"strings"

	"github.com/mcpguard/mcpguard/internal/sql/engine"
)

// A list argument is bound in one of two ways. In IN (:name) each item is a value of
// its own, which lookups and fences understand, so = ANY(:name) and <> ALL(:name) are
// spelled with IN. Anywhere else PostgreSQL gets it as one array.

// A listArgument is an argument that is all of an IN (…) in a call's text.
type listArgument struct {
	parameter
	// isNull tells NULL from a list that holds just NULL.
	isNull bool
}

var arrayItemEscapes = strings.NewReplacer(`\`, `\\`, `"`, `\"`)

// arrayOf returns PostgreSQL's text for an array.
func arrayOf(values []engine.Value) engine.Value {
	items := make([]string, len(values))
	for i, v := range values {
		items[i] = "NULL"
		if v.Kind != engine.Null {
			items[i] = `"` + arrayItemEscapes.Replace(v.Text) + `"`
		}
	}
	return engine.Value{Kind: engine.Text, Text: "{" + strings.Join(items, ",") + "}"}
}

// emptyLists returns the edits for lists without items, which would be bound as NULL.
// NOT IN (NULL) holds for no row, and NOT IN an empty list for all.
func (p *plan) emptyLists() (edits []engine.Edit) {
	o := operatorSQL{text: p.text, tokens: p.tokens}
	for _, list := range p.lists {
		if len(p.values[list.placeholder]) > 0 {
			continue
		}
		switch at := o.indexOf(list.placeholder); p.dialect.Name {
		case "postgres":
			edits = append(edits, o.asQuantified(at, "'{}'"))
		case "sqlite":
			edits = append(edits, o.replace(at-1, at+1, "()"))
		default:
			edits = append(edits, o.replace(at, at, "SELECT NULL FROM DUAL WHERE FALSE"))
		}
	}
	return edits
}

// asQuantified returns the edit that makes the IN (…) around a token a test against an array.
func (o operatorSQL) asQuantified(at int, array string) engine.Edit {
	if o.word(at-3) == "not" {
		return o.replace(at-3, at+1, "<> ALL("+array+")")
	}
	return o.replace(at-2, at+1, "= ANY("+array+")")
}

// settleCasts deals with the casts that were left out when ANY and ALL became IN. One to
// the column's own type stays out. Any other may change the answer, and is put back.
func (p *plan) settleCasts() error {
	o := operatorSQL{text: p.text, tokens: p.tokens}
	var edits []engine.Edit
	for _, list := range p.lists {
		if list.array.cast == "" {
			continue
		}
		found, values := p.tracer.testOf(list.placeholder), p.values[list.placeholder]
		column, isLookup := found.column.source, found.Expr != nil && found.isLookup()
		isColumn := isLookup || found.column.stored
		itemType := arraySuffix.ReplaceAllString(strings.ToLower(list.array.cast), "")
		switch {
		case isColumn && comparesAlike(itemType, column.Type):
			p.set(list.placeholder, p.castItems(column, values))
			continue
		case isLookup, isColumn && neverCompares(itemType, column.Type):
			return errorf(CodePolicy, "the list :%[1]s is cast to %[2]s, but %[3]s is %[4]s; leave out the cast", list.name, list.array.cast, column.Name, column.Type)
		case !list.isNull:
			p.set(list.placeholder, []engine.Value{arrayOf(values)})
		}
		edits = append(edits, o.asQuantified(o.indexOf(list.placeholder), string(list.placeholder)+"::"+list.array.cast))
	}
	if len(edits) == 0 {
		return nil
	}
	return p.startOver(edits)
}

// testOf returns the zero test if placeholder is not compared with a column.
func (t *tracer) testOf(placeholder engine.Placeholder) test {
	for _, found := range t.tests {
		for _, v := range found.Values {
			if other, _ := v.Placeholder(); other == placeholder {
				return found
			}
		}
	}
	return test{}
}

// castItems gives values the type of c. One that does not convert becomes text, which
// the server reads or refuses as it would in the cast.
func (a *access) castItems(c *engine.Column, values []engine.Value) []engine.Value {
	items := make([]engine.Value, len(values))
	for i, v := range values {
		converted, ok := a.convert(c, v)
		switch {
		case ok:
			items[i] = converted
		case v.Kind != engine.Null:
			items[i] = engine.Value{Kind: engine.Text, Text: v.Text}
		}
	}
	return items
}

var (
	arraySuffix  = regexp.MustCompile(`(\s+array|\s*\[[\s\d]*\])+$`)
	typeModifier = regexp.MustCompile(`\(.*\)`)

	// typeFamilies gives one name to PostgreSQL's types whose values compare alike.
	typeFamilies = map[string]string{
		"smallint": "integer", "int": "integer", "integer": "integer", "bigint": "integer", "int2": "integer", "int4": "integer", "int8": "integer",
		"numeric": "numeric", "decimal": "numeric",
		"text": "text", "varchar": "text", "character varying": "text",
		"boolean": "boolean", "bool": "boolean",
		"uuid": "uuid",
	}
)

// comparesAlike reports whether a value means the same beside a column with and without
// a cast to itemType. It does not if that has a modifier, by which it cuts or rounds.
func comparesAlike(itemType, columnType string) bool {
	_, unqualified, _ := strings.Cut(columnType, ".")
	isSameName := itemType == columnType || itemType == unqualified
	family := typeFamilies[itemType]
	return isSameName && !typeModifier.MatchString(itemType) || family != "" && family == familyOf(columnType)
}

// neverCompares reports whether PostgreSQL is known to have no = for the two types.
func neverCompares(itemType, columnType string) bool {
	x, y := familyOf(itemType), familyOf(columnType)
	isNumber := func(family string) bool { return family == "integer" || family == "numeric" }
	return x != "" && y != "" && x != y && (!isNumber(x) || !isNumber(y))
}

func familyOf(typeName string) string {
	return typeFamilies[typeModifier.ReplaceAllString(typeName, "")]
}
