package guard

import (
	"errors"
	"fmt"
	"slices"
	"sync"
	"sync/atomic"
)

// A plan is a list of guards, compiled into the steps for each tool. It never changes.
type plan struct {
	source Guard
	err    error // a faulty set-up refuses everything

	anyTool, resources, prompts *route
	byTool                      map[string]*route // for the tools that a selector names

	// A list covers many routes, so it needs these apart.
	preparers  map[subject][]named[prepareFunc]
	listVaries bool // some view may hide or edit a tool

	options      Options // as given, without defaults
	strict       bool    // set up by Protect
	waived       []string
	names        []named[*toolNames]
	followed     []*toolNames // those whose list can change
	instructions []named[instructionsFunc]
	closers      []closeFunc
	lives        []liveValue
}

// A route is the steps for one tool, by phase.
type route struct {
	observers []named[observeFunc]
	preparers []named[prepareFunc]
	views     []named[viewFunc]
	owned     []ownArgument
	rewrites  []named[rewriteFunc]
	chain     []named[action] // admitFunc, authorizeFunc, wrapFunc or previewFunc
	results   []named[resultFunc]
	checks    []named[toolCheck]

	bigIntegers bool
	preview     string // the name of the first guard that previews, if any does
	guarded     bool   // it has any step at all
}

// A named is an action with what a round must know of its guard.
type named[A any] struct {
	actor
	do A
}

type actor struct {
	name   string
	shadow bool
}

// A liveValue is what a Live guard stood for when a plan was compiled.
type liveValue struct {
	current func() Guard
	was     Guard
}

func compile(source Guard, strict bool) *plan {
	p := &plan{source: source, strict: strict, anyTool: &route{}, resources: &route{}, prompts: &route{}, byTool: map[string]*route{}, preparers: map[subject][]named[prepareFunc]{}}
	steps := p.expand(source)
	for _, s := range steps {
		for _, name := range slices.Concat(s.only, s.except) {
			if p.byTool[name] == nil {
				p.byTool[name] = &route{}
			}
		}
	}
	var faults []error
	configured := false
	for _, s := range steps {
		by := actor{s.name, s.shadow}
		switch a := s.action.(type) {
		case setupFault:
			faults = append(faults, fmt.Errorf("guard: %s: %w", s.name, a.cause))
		case *settings:
			if configured {
				faults = append(faults, errors.New("guard: Configure is given twice"))
			}
			p.options, configured = Options(*a), true
		case waiver:
			p.waived = append(p.waived, a...)
		case *toolNames:
			p.names = append(p.names, named[*toolNames]{by, a})
			if a.revision != nil {
				p.followed = append(p.followed, a)
			}
		case instructionsFunc:
			p.instructions = append(p.instructions, named[instructionsFunc]{by, a})
		case closeFunc:
			p.closers = append(p.closers, a)
		case prepareFunc:
			p.preparers[s.subject] = append(p.preparers[s.subject], named[prepareFunc]{by, a})
			faults = append(faults, p.place(s))
		case viewFunc:
			p.listVaries = p.listVaries || s.subject == tools
			faults = append(faults, p.place(s))
		default:
			faults = append(faults, p.place(s))
		}
	}
	if strict {
		p.closeUnguarded()
	}
	p.err = errors.Join(faults...)
	return p
}

// expand puts what each Live guard stands for in its place.
func (p *plan) expand(g Guard) (steps []step) {
	for _, s := range g.steps {
		if l, ok := s.action.(live); ok {
			value := l.current()
			p.lives = append(p.lives, liveValue{l.current, value})
			steps = append(steps, p.expand(l.adapt(value))...)
		} else {
			steps = append(steps, s)
		}
	}
	return steps
}

// place adds a step to each route that it applies to.
func (p *plan) place(s step) (fault error) {
	add := func(r *route) {
		if err := r.add(s); err != nil {
			fault = err
		}
	}
	addToTool := func(name string) {
		if !slices.Contains(s.except, name) {
			add(p.byTool[name])
		}
	}
	switch {
	case s.subject == resources:
		add(p.resources)
	case s.subject == prompts:
		add(p.prompts)
	case s.only != nil:
		for _, name := range s.only {
			addToTool(name)
		}
	default:
		add(p.anyTool)
		for name := range p.byTool {
			addToTool(name)
		}
	}
	return fault
}

func (r *route) add(s step) error {
	by := actor{s.name, s.shadow}
	r.guarded = true
	switch a := s.action.(type) {
	case observeFunc:
		r.observers = append(r.observers, named[observeFunc]{by, a})
	case prepareFunc:
		r.preparers = append(r.preparers, named[prepareFunc]{by, a})
	case viewFunc:
		r.views = append(r.views, named[viewFunc]{by, a})
	case ownArgument:
		r.owned = append(r.owned, a)
	case rewriteFunc:
		r.rewrites = append(r.rewrites, named[rewriteFunc]{by, a})
	case resultFunc:
		r.results = append(r.results, named[resultFunc]{by, a})
	case toolCheck:
		r.checks = append(r.checks, named[toolCheck]{by, a})
	case bigIntegers:
		r.bigIntegers = true
	default:
		r.chain = append(r.chain, named[action]{by, a})
	}
	if _, ok := s.action.(previewFunc); ok && r.preview == "" {
		r.preview = s.name
	}
	if _, ok := s.action.(authorizeFunc); ok && r.preview != "" {
		return fmt.Errorf("guard: list %s before %s, or the preview would run on an unchecked call", s.name, r.preview)
	}
	return nil
}

func (p *plan) routeFor(about subject, name string) *route {
	switch about {
	case resources:
		return p.resources
	case prompts:
		return p.prompts
	}
	if r, ok := p.byTool[name]; ok {
		return r
	}
	return p.anyTool
}

// covers reports whether requests about resources or prompts need a look. A faulty
// set-up may be one that was meant to guard them.
func (p *plan) covers(about subject) bool {
	return p.err != nil || p.strict || p.routeFor(about, "").guarded
}

func (p *plan) settings() Options { return p.options.orElse(defaultOptions()) }

func (p *plan) outdated() bool {
	return slices.ContainsFunc(p.lives, func(l liveValue) bool { return !l.current().is(l.was) })
}

// A planner holds the plan that is in force.
type planner struct {
	plan      atomic.Pointer[plan]
	compiling sync.Mutex
	schemas   schemaCache
}

// current returns the plan, compiled afresh if a Live guard has changed.
func (pl *planner) current() *plan {
	if p := pl.plan.Load(); !p.outdated() {
		return p
	}
	pl.compiling.Lock()
	defer pl.compiling.Unlock()
	p := pl.plan.Load()
	if p.outdated() {
		p = compile(p.source, p.strict)
		pl.plan.Store(p)
	}
	return p
}

func (pl *planner) replace(p *plan) (old *plan) {
	pl.compiling.Lock()
	defer pl.compiling.Unlock()
	return pl.plan.Swap(p)
}
