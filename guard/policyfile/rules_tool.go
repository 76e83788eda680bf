package policyfile

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/mcpguard/mcpguard/guard"
	"github.com/mcpguard/mcpguard/guard/internal/stores"
	"github.com/mcpguard/mcpguard/guard/state"
	"github.com/mcpguard/mcpguard/internal/file/condition"
	"github.com/mcpguard/mcpguard/internal/file/document"
	"github.com/mcpguard/mcpguard/internal/file/window"
)

// A tool is one entry of tools.
type tool struct {
	place
	settings
	tool string

	during   []window.Spec
	scopes   []string
	visible  []test
	when     []test
	confirm  []test
	approver string
	remember *guard.Remember
	budgets  []budget
	log      []string

	flow toolFlow

	message     string
	unredacted  bool
	bigIntegers bool
	// open says that it is meant to have no rule for data that other tools' rules cover.
	open bool

	arguments argumentRules
}

// A test is a rule that is a condition.
type test struct {
	place
	condition *condition.Expression
	message   string
	// source is the condition as it is written, or "" if it holds a variable, which may be a secret.
	source string
}

type budget struct {
	place
	state.Budget
	spend   *condition.Expression
	shared  bool
	message string
}

// settings are the keys that defaults gives and a tool may give anew.
type settings struct {
	rates          []rate
	concurrency    concurrency
	timeout        time.Duration
	maxOutput      int
	validation     validation
	confirmTimeout time.Duration
	previewFirst   bool
}

var settingKeys = []string{"rate", "concurrency", "timeout", "max_output", "validate", "normalize", "skip_unsupported_patterns", "confirm_timeout", "preview_first"}

type validation struct {
	on bool
	guard.ValidateOptions
}

type rate struct {
	place
	// within names the buckets, which so survive a change of the rates' order.
	within string
	calls  int
	period time.Duration
	shared bool
}

type concurrency struct {
	place
	limit  int
	shared bool
}

func (r *reader) readTools(v document.Value) {
	if !v.Given() {
		v.Fail("is missing; list the tools that may be used")
	}
	if v.IsList() {
		v.Fail("must be a mapping, with a line such as read_file: {} for each tool")
	}
	r.lines["tools"] = v.Line()
	eachNamed(v, func(name string, v document.Value) {
		if strings.ContainsAny(name, "*?") {
			v.Fail("has a wildcard; name each tool, so that a new one is never enabled by accident")
		}
		t := r.readTool(name, v)
		r.tools, r.toolNamed[name] = append(r.tools, t), t
	})
}

func (r *reader) readTool(name string, v document.Value) *tool {
	s := v.Section(slices.Concat([]string{"when", "confirm", "approver", "remember", "budget", "visible", "scopes", "during",
		"log", "redact", "message", "shadow", "open", "unsafe_big_integers", "unsafe_undeclared_arguments"}, settingKeys, flowKeys, accessKeys)...)
	t := &tool{tool: name, message: s.Get("message").Name(), unredacted: !s.Get("redact").Flag(true), open: s.Get("open").Flag(false)}
	t.place = r.rule(place{"tools", r.shadow || s.Get("shadow").Flag(false)}, name, v)
	t.settings = r.readSettings(s, t.place, r.defaults)

	t.visible = r.readTests(t, s, "visible", condition.OfCaller)
	t.when = r.readTests(t, s, "when", condition.OfCall)
	t.confirm = r.readTests(t, s, "confirm", condition.OfCall)
	t.approver = cmp.Or(readApprover(s.Get("approver")), r.approver)
	t.remember = r.readRemember(t, s.Get("remember"))
	t.bigIntegers = s.Get("unsafe_big_integers").Flag(false)
	if scopes := s.Get("scopes"); scopes.Given() {
		r.rule(t.place, "scopes", scopes)
		for _, scope := range oneOrMany(scopes) {
			t.scopes = append(t.scopes, readScope(scope))
		}
	}
	if during := s.Get("during"); during.Given() {
		r.rule(t.place, "during", during)
		for _, w := range oneOrMany(during) {
			t.during = append(t.during, r.readWindow(w))
		}
	}
	r.eachRule(t.place, s, "budget", func(p place, v document.Value) {
		t.budgets = append(t.budgets, r.readBudget(t, p, v))
	})
	t.log = names(s.Get("log"))
	if t.log != nil {
		r.rule(t.place, "log", s.Get("log"))
	}
	r.readToolFlow(t, s)
	r.readAccess(t, s)
	t.arguments = r.readArgumentRules(t, s.Get("unsafe_undeclared_arguments"))
	r.readPathRules(t, s)
	return t
}

// eachRule reads a key that holds one rule or a list of them.
func (r *reader) eachRule(within place, s document.Section, key string, read func(place, document.Value)) {
	for i, v := range oneOrMany(s.Get(key)) {
		name := key
		if i > 0 {
			name = fmt.Sprintf("%s[%d]", key, i+1)
		}
		read(r.rule(within, name, v), v)
	}
}

// longForm reads a rule that is either its main value alone, or a mapping with
// that value under the first key.
func longForm(v document.Value, keys ...string) (main document.Value, s document.Section) {
	if !v.IsMapping() {
		return v, v.Absent().Section()
	}
	s = v.Section(keys...)
	return required(s, keys[0]), s
}

func (r *reader) readTests(t *tool, entry document.Section, key string, kind condition.Kind) (tests []test) {
	r.eachRule(t.place, entry, key, func(p place, v document.Value) {
		source, s := longForm(v, "if", "message", "shadow")
		p.shadow = s.Get("shadow").Flag(false) || p.shadow
		e := r.expression(source, kind)
		if e != nil && (key != "confirm" || !isFalse(source)) {
			rule := test{place: p, condition: e, message: cmp.Or(s.Get("message").Name(), t.message)}
			if !source.HasVariable() {
				rule.source = source.Text()
			}
			tests = append(tests, rule)
		}
	})
	return tests
}

func (r *reader) readBudget(t *tool, p place, v document.Value) budget {
	s := v.Section("spend", "limit", "per", "name", "message", "shadow")
	p.shadow = s.Get("shadow").Flag(false) || p.shadow
	limit := required(s, "limit").Allowance()
	b := budget{
		place:   p,
		spend:   r.expression(required(s, "spend"), condition.Amount),
		shared:  readShared(s),
		message: cmp.Or(s.Get("message").Name(), t.message),
	}
	// The name is where the sum is kept, so it holds nothing that an edit may
	// change without wanting a new sum: no position, limit or expression.
	name := fmt.Sprintf("tool %q", t.tool)
	if s.Get("name").Given() {
		name = fmt.Sprintf("name %q", s.Get("name").Name())
	}
	if p.shadow {
		name += " in shadow mode" // so that it takes nothing from a sum that is enforced
	}
	b.Budget = state.Budget{Name: fmt.Sprintf("%s shared=%t", name, b.shared), Limit: limit.Amount, Period: limit.Period}
	r.check(v, b.Validate)
	for _, other := range t.budgets {
		if other.Name == b.Name && other.Period == b.Period {
			v.Fail("has two budgets for one period, which would share their sum; give the second a name")
		}
	}
	return b
}

func readShared(s document.Section) bool {
	return s.Get("per").OneOf("caller", "everyone") == "everyone"
}

func (r *reader) readSettings(s document.Section, within place, inherited settings) settings {
	own := settings{
		timeout:        cmp.Or(s.Get("timeout").Duration(), inherited.timeout),
		maxOutput:      cmp.Or(s.Get("max_output").Size(), inherited.maxOutput),
		validation:     readValidation(s, inherited.validation),
		confirmTimeout: cmp.Or(s.Get("confirm_timeout").Duration(), inherited.confirmTimeout),
		previewFirst:   s.Get("preview_first").Flag(inherited.previewFirst),
		concurrency:    inherited.concurrency,
	}
	for _, key := range []string{"timeout", "max_output", "validate"} {
		if v := s.Get(key); v.Given() {
			r.rule(within, key, v)
		}
	}
	if v := s.Get("concurrency"); v.Given() {
		limit, long := longForm(v, "limit", "per")
		own.concurrency = concurrency{r.rule(within, "concurrency", v), limit.Number(1_000_000), readShared(long)}
	}
	r.eachRule(within, s, "rate", func(p place, v document.Value) {
		own.rates = append(own.rates, r.readRate(within, p, v, s.Get("message").Name()))
	})
	// A rate that is only being tried must not switch off the one in force.
	if !slices.ContainsFunc(own.rates, func(r rate) bool { return !r.shadow }) {
		own.rates = slices.Concat(own.rates, inherited.rates)
	}
	return own
}

func readValidation(s document.Section, v validation) validation {
	if mode := s.Get("validate").OneOf("true", "false", "strict"); mode != "" {
		v.on, v.RefuseUndeclared = mode != "false", mode == "strict"
	}
	v.SkipUnsupportedPatterns = s.Get("skip_unsupported_patterns").Flag(v.SkipUnsupportedPatterns)
	v.Normalize = s.Get("normalize").Flag(v.Normalize)
	if s.Get("normalize").Flag(false) && !v.on {
		s.Get("normalize").Fail("is part of validation, which is off here")
	}
	return v
}

func (r *reader) readRate(within, p place, v document.Value, message string) rate {
	value, s := longForm(v, "limit", "per", "message", "shadow")
	p.shadow = s.Get("shadow").Flag(false) || p.shadow
	limit := value.Allowance()
	calls := int(min(limit.Amount, 1e9))
	if float64(calls) != limit.Amount {
		value.Fail("must be a whole number of calls, of at most 1000000000")
	}
	r.check(value, func() error {
		_, err := stores.NewRate("", calls, limit.Period)
		return err
	})
	r.rateMessages[p.name] = cmp.Or(s.Get("message").Name(), message)
	return rate{p, within.name, calls, limit.Period, readShared(s)}
}

func (r *reader) readWindow(v document.Value) (spec window.Spec) {
	s := v.Section("days", "from", "to", "timezone")
	optional := func(key string) *string {
		if !s.Get(key).Given() {
			return nil
		}
		return new(s.Get(key).Text())
	}
	r.check(v, func() error {
		spec = window.Spec{From: optional("from"), To: optional("to"), Timezone: optional("timezone")}
		for _, day := range oneOrMany(s.Get("days")) {
			spec.Days = append(spec.Days, day.Name())
		}
		_, err := spec.Parse()
		return err
	})
	if spec.Days == nil && spec.From == nil {
		v.Fail("needs days, or from and to")
	}
	return spec
}
