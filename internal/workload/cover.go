package workload

import (
	"cmp"
	"maps"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/selection"
)

// Cover gives each selector, by its text, a wider one that it shares with
// others. The server charges for every list as for all pods of the cluster, so
// "app in (a,b)" costs half of "app=a" and "app=b".
func Cover(selectors []labels.Selector) map[string]string {
	cover := map[string]string{}
	open := map[string]labels.Set{}
	for _, s := range selectors {
		text := s.String()
		if open[text] == nil {
			cover[text] = text
			open[text] = equalities(s)
		}
	}
	for key := commonest(open); key != ""; key = commonest(open) {
		sharing := maps.Clone(open)
		maps.DeleteFunc(sharing, func(_ string, set labels.Set) bool { return !set.Has(key) })
		wider := union(slices.Collect(maps.Values(sharing)))
		for text := range sharing {
			cover[text] = wider
			delete(open, text)
		}
	}
	return cover
}

func equalities(s labels.Selector) labels.Set {
	set := labels.Set{}
	requirements, _ := s.Requirements()
	for _, r := range requirements {
		op := r.Operator()
		values := r.ValuesUnsorted()
		if (op == selection.Equals || op == selection.In) && len(values) == 1 && values[0] != "" {
			set[r.Key()] = values[0]
		}
	}
	return set
}

// commonest returns the label that the most sets have, or nothing.
func commonest(sets map[string]labels.Set) (best string) {
	counts := map[string]int{}
	for _, set := range sets {
		for key := range set {
			counts[key]++
		}
	}
	for key, n := range counts {
		if cmp.Or(cmp.Compare(n, counts[best]), cmp.Compare(best, key)) > 0 {
			best = key
		}
	}
	return best
}

// union returns a selector on the labels that all the sets have.
func union(sets []labels.Set) string {
	var terms []string
	for _, key := range slices.Sorted(maps.Keys(sets[0])) {
		var values []string
		for _, set := range sets {
			values = append(values, set[key])
		}
		slices.Sort(values)
		if values[0] != "" {
			terms = append(terms, key+" in ("+strings.Join(slices.Compact(values), ",")+")")
		}
	}
	return strings.Join(terms, ",")
}
