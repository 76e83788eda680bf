package readonly

import (
	"errors"
	"maps"
	"slices"
	"strings"

	"github.com/mcpguard/mcpguard/internal/sql/engine"
)

// A plan is a statement resolved for one caller, and ready to run.
type plan struct {
	viewpoint
	text   string
	tokens []engine.Token
	stmt   engine.Statement
	tracer *tracer

	values map[engine.Placeholder][]engine.Value
	// claims are the parameters of a declared statement that take claims.
	claims []parameter
	// lists are its arguments that are all of an IN (…).
	lists []listArgument
	// owned are the tables whose Binding belongs to this plan alone.
	owned []*engine.Table
	// widened holds the table of each column that was added for this plan.
	widened []*engine.Table
	// lookups counts the values that each masked column is tested against.
	lookups map[string]int
	notices []string
	// restore takes the edits for lookups out of the names of columns.
	restore *strings.Replacer
}

func parse(e engine.Engine, text string, functions []string) (stmt engine.Statement, err error) {
	defer func() {
		if recover() != nil {
			err = errorf(CodeSyntax, "The query could not be parsed. Write it another way.")
		}
	}()
	stmt, err = e.Parse(text, functions)
	if e, ok := errors.AsType[*Error](err); ok && e.Code == CodeReadOnly {
		return nil, errorf(CodePolicy, "Only a single read-only SELECT is allowed. Nothing was run; send one SELECT instead.")
	}
	return stmt, err
}

var groupingSetWords = []string{"rollup", "cube", "sets"}

// resolve parses text and binds its tables: to rebound, if that is not nil.
func (p *plan) resolve(text string, rebound []*engine.Binding) (err error) {
	p.stmt, err = parse(p.engine, text, p.policy.Functions)
	if err != nil {
		return err
	}
	t, longest := &tracer{access: p.access, relationNamed: p.boundTable, rebound: rebound}, 1
	for _, token := range p.tokens {
		longest = max(longest, token.End-token.Start)
		t.groupingSets = t.groupingSets || containsFold(groupingSetWords, p.text[token.Start:token.End])
	}
	t.maxSize, t.outermost = min(maxExpansion, maxExpandedBytes/longest), p.stmt.Query()
	t.query(p.stmt.Query(), nil, nil)
	p.tracer = t
	if t.err != nil || t.misuse != nil || rebound != nil {
		return t.err
	}
	return t.checkMeanings(p.stmt.Query())
}

// startOver edits the text, and resolves it as if it had been written so.
func (p *plan) startOver(edits []engine.Edit) error {
	p.text = engine.Apply(p.text, edits)
	p.tokens = p.engine.Tokens(p.text)
	return p.resolve(p.text, nil)
}

// prepare resolves the text. claims are the parameters in it that take claims.
func (p *plan) prepare(claims []parameter) error {
	if err := p.resolve(p.text, nil); err != nil {
		return err
	}
	if err := p.settleCasts(); err != nil {
		return err
	}
	if p.tracer.misuse != nil {
		return p.tracer.misuse
	}
	p.notices = p.tracer.notices
	if err := p.bindClaims(claims); err != nil {
		return err
	}
	if err := p.matchExactly(claims); err != nil {
		return err
	}
	edits, err := p.countStandIns()
	if err != nil {
		return err
	}
	p.copyConditions()
	correlations, err := p.correlate()
	if err != nil {
		return err
	}
	lookups, err := p.lookUp()
	if err != nil {
		return err
	}
	edits = slices.Concat(edits, correlations, lookups, p.digestKeys(), p.emptyLists())
	stars, err := p.spellOutStars(p.widened)
	if err != nil {
		return err
	}
	edits = append(edits, stars...)
	for _, table := range p.owned {
		if err := p.narrowExpansion(p.byName[p.key(table.Binding.Relation.Name)], table.Binding); err != nil {
			return err
		}
	}
	if len(edits) == 0 {
		return nil
	}
	var rebound []*engine.Binding
	for _, table := range p.tracer.tables {
		rebound = append(rebound, table.Binding)
	}
	var pairs []string
	for _, e := range edits {
		written := p.text[e.Start:e.End]
		pairs = append(pairs, e.Text, written, strings.TrimSpace(e.Text), written)
	}
	p.restore = strings.NewReplacer(pairs...)
	return p.resolve(engine.Apply(p.text, edits), rebound)
}

func (p *plan) bindClaims(parameters []parameter) error {
	var uses []claimUse
	if len(parameters) > 0 {
		var err error
		uses, err = p.tracer.claimUses(parameters)
		if err != nil {
			return errorf(CodePolicy, "The tool's statement no longer fits the database: %v.", err)
		}
	}
	for _, r := range p.tracer.relations {
		uses = append(uses, r.rows.claims...)
	}
	for _, use := range uses {
		values, err := p.claimValues(p.caller, use)
		if err != nil {
			return err
		}
		p.set(use.placeholder, values)
	}
	return nil
}

// request says how to run the plan, all but its caps.
func (p *plan) request(explain bool) (*engine.Request, error) {
	req := &engine.Request{Catalog: p.catalog, Nodes: p.tracer.size, Explain: explain, Timeout: p.policy.Timeout, Values: p.values}
	listed := map[*relation]bool{}
	for _, table := range p.tracer.relations {
		if explain && table.rows.restricts() {
			return nil, errorf(CodePolicy, "A plan over %s would tell of rows that the caller cannot see. Run the query without EXPLAIN.", table)
		}
		if explain && planShowsMore(table) {
			return nil, errorf(CodePolicy, "A plan over %s would show the tables behind it. Explain a query on plain tables instead.", table)
		}
		if slices.Contains(table.masks, engine.Hash) {
			req.Salt = p.policy.HashSalt.reveal()
		}
		for _, relations := range [][]*relation{table.reaches, table.rows.reads} {
			for _, r := range relations {
				req.ReadsMore = req.ReadsMore || r.View && (r.trusted || r.shape.opaque)
				if !listed[r] {
					listed[r], req.Relations = true, append(req.Relations, r.Relation)
				}
			}
		}
	}
	req.WarnsOfUnseen = p.warnsOfUnseen()
	var err error
	req.Settings, err = p.settings()
	return req, err
}

func planShowsMore(r *relation) bool {
	return r.View || r.binding == nil || slices.ContainsFunc(r.children, planShowsMore)
}

func (p *plan) settings() (map[string]string, error) {
	if len(p.policy.ClaimSettings) == 0 {
		return nil, nil
	}
	settings := map[string]string{}
	for _, setting := range slices.Sorted(maps.Keys(p.policy.ClaimSettings)) {
		use := claimUse{parameter{name: p.policy.ClaimSettings[setting]}, &engine.Column{Class: engine.ClassAny}}
		values, err := p.claimValues(p.caller, use)
		if err != nil {
			return nil, err
		}
		settings[setting] = values[0].Text
	}
	return settings, nil
}

// maxRows is how many rows the caller gets.
func (p *plan) maxRows(explain bool) int {
	switch q := p.stmt.Query(); {
	case explain:
		return p.policy.MaxRows
	case q.HasLimit:
		return int(min(q.Limit, int64(p.policy.MaxRows)))
	}
	return p.policy.DefaultRows
}

// charges lists the counters that running the plan draws on.
func (p *plan) charges() (charges []charge) {
	add := func(c charge) {
		if c.rate != (Rate{}) && !slices.Contains(charges, c) {
			charges = append(charges, c)
		}
	}
	total := 0
	for _, n := range p.lookups {
		total += n
	}
	if total > 0 {
		add(charge{counter{unit: lookupUnit}, p.policy.LookupBudget, int64(total), ""})
	}
	for _, table := range p.tracer.relations {
		for _, r := range table.reaches {
			for _, limit := range r.limits {
				add(charge{counter{queryUnit, r.Name}, limit.Queries, 1, table.String()})
				add(charge{counter{byteUnit, r.Name}, limit.Bytes, 0, table.String()})
			}
		}
	}
	return charges
}
