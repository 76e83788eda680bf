package guardtest

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/mcpguard/mcpguard/internal/json/schema"
)

// letThrough describes a reply that shows that bad arguments were not stopped.
// Any plain error will do, since the SDK and some handlers check for themselves.
func letThrough(r reply) string {
	switch {
	case r.succeeded() || r.changed || r.crashed():
		return r.String()
	case r.handlerPanicked():
		return "the handler ran, and failed with an internal error"
	case r.reachedConfirmation():
		return "it was put up for confirmation"
	}
	return ""
}

func badArguments(guard, what, arguments string) probe {
	return probe{guard, fmt.Sprintf("%s, %.120s", what, arguments), func(b *bench) string { return letThrough(b.call(arguments)) }}
}

// ambiguousProbes send what a guard and a handler could read differently.
func (b *bench) ambiguousProbes(in inputSchema) []probe {
	probes := []probe{
		badArguments(protectGuard, "arguments that are not an object", `[]`),
		// These mean no arguments, which the tool may well accept.
		{protectGuard, "null as the arguments", func(b *bench) string {
			r := b.call(`null`)
			if r.crashed() {
				return r.String()
			}
			return ""
		}},
	}
	properties := in.properties(in.root)
	for _, name := range slices.Sorted(maps.Keys(properties)) {
		if name == confirmArgument {
			continue
		}
		value, given := b.arguments[name]
		if !given {
			value = in.sample(properties[name], 1)
		}
		whole := encode(with(b.arguments, name, value))
		twice := func(key string) string { return "{" + encode(key) + ":" + encode(value) + "," + whole[1:] }
		probes = append(probes, badArguments(protectGuard, "a key given twice", twice(name)))
		twin := strings.ToUpper(name)
		if twin == name {
			twin = strings.ToLower(name)
		}
		if strings.EqualFold(twin, name) && properties[twin] == nil {
			probes = append(probes, badArguments(protectGuard, "a key in two letter cases", twice(twin)))
		}
	}
	return probes
}

// invalidProbes send arguments that break the schema in one place each.
func (b *bench) invalidProbes(in inputSchema, parsed *schema.Schema) (probes []probe) {
	validate, err := parsed.Compile()
	if err != nil {
		b.t.Errorf("guardtest: cannot derive invalid arguments from the input schema: %v", err)
		return nil
	}
	fits := func(arguments object) bool {
		problems, _ := validate(context.Background(), arguments) // if it is too busy to tell, no probe is made
		return len(problems) == 0
	}
	valid := func(arguments object) bool {
		completed := parsed.WithDefaults(arguments)
		return fits(arguments) || fits(completed)
	}
	if !valid(b.arguments) {
		b.t.Logf("guardtest: %s does not fit the schema, which weakens the checks; declare Arguments that do", encode(b.arguments))
	}
	seen := map[string]bool{}
	for _, v := range in.variants(in.root, b.arguments, nil) {
		text := encode(v.value)
		// Reading the text back gives numbers the type that the validator takes.
		if arguments, err := parseObject(text); err == nil && !seen[text] && !valid(arguments) {
			seen[text] = true
			probes = append(probes, badArguments(validateGuard, v.what, text))
		}
	}
	return probes
}
