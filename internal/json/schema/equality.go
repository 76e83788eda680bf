package schema

import (
	"encoding/json"
	"hash/maphash"
	"math/big"
	"strings"

	"github.com/santhosh-tekuri/jsonschema/v6"
	"github.com/santhosh-tekuri/jsonschema/v6/kind"
)

// The library compares a value with each member of an enum, and its hash for
// uniqueItems lets a caller choose items that collide. Both would take quadratic
// time, so these hooks find the one candidate for the library to compare.

func enumHook(values []any) hook {
	byHash, types := map[uint64][]any{}, map[string]bool{}
	for _, value := range values {
		hash := hashOf(value)
		byHash[hash] = append(byHash[hash], value)
		types[typeOf(value)] = true
	}
	return func(ctx *jsonschema.ValidatorContext, value any) {
		var candidates []any
		if types[typeOf(value)] {
			candidates = byHash[hashOf(value)]
		}
		for _, candidate := range candidates {
			if same, _ := ctx.Equals(value, candidate); same {
				return
			}
		}
		ctx.AddError(&kind.Enum{Got: value})
	}
}

func checkUnique(ctx *jsonschema.ValidatorContext, value any) {
	items, _ := value.([]any)
	if len(items) < 2 {
		return
	}
	byHash := map[uint64][]int{}
	for i, item := range items {
		hash := hashOf(item)
		for _, earlier := range byHash[hash] {
			if same, _ := ctx.Equals(item, items[earlier]); same {
				ctx.AddError(&kind.UniqueItems{Duplicates: [2]int{earlier, i}})
				return
			}
		}
		byHash[hash] = append(byHash[hash], i)
	}
}

var hashSeed = maphash.MakeSeed()

// hashOf is the same for equal values, such as 1 and 1.0.
func hashOf(value any) uint64 {
	mix := func(a, b uint64) uint64 { return maphash.Comparable(hashSeed, [2]uint64{a, b}) }
	hash := maphash.String(hashSeed, typeOf(value))
	switch v := value.(type) {
	case string:
		hash = mix(hash, maphash.String(hashSeed, v))
	case bool:
		hash = mix(hash, maphash.Comparable(hashSeed, v))
	case json.Number:
		hash = mix(hash, maphash.String(hashSeed, oneSpelling(v)))
	case []any:
		for _, item := range v {
			hash = mix(hash, hashOf(item))
		}
	case map[string]any:
		for key, member := range v {
			hash += mix(maphash.String(hashSeed, key), hashOf(member)) // a sum, since members have no order
		}
	}
	return hash
}

func oneSpelling(number json.Number) string {
	if number != "-0" && !strings.ContainsAny(string(number), ".eE") {
		return string(number)
	}
	exact, ok := new(big.Rat).SetString(string(number))
	if !ok {
		return string(number)
	}
	return exact.RatString()
}
