package cli

import (
	"maps"
	"slices"
	"strings"

	"github.com/google/uuid"

	"github.com/nomad-cloud-target/nomad-cloud-target/internal/setting"
	"github.com/nomad-cloud-target/nomad-cloud-target/internal/setting/sizelist"
	"github.com/nomad-cloud-target/nomad-cloud-target/plugin/config"
	"github.com/nomad-cloud-target/nomad-cloud-target/plugin/state"
)

// readPrices adds those of the policy's prices_file. A bad file stops no command, as it stops no scaling.
func (p *policy) readPrices() {
	var fromFile config.FilePrices
	fromFile, p.pricesErr = p.settings.ReadPricesFile()
	p.keyPrices, p.settings = p.settings.Prices, p.settings.WithFilePrices(fromFile)
}

// checkPrices takes the sizes from the recipe. Without one, it knows only those that the policy lists by name.
func (p *policy) checkPrices(recipe *state.Recipe) {
	p.checkBudget()
	if p.failed(topicPrices, p.pricesErr) || !p.settings.Priced() {
		return
	}
	names, patterns := p.listedSizes()
	if recipe != nil {
		names, patterns = nil, nil
		for _, offer := range recipe.Offers {
			if !slices.Contains(names, offer.SizeName) {
				names = append(names, offer.SizeName)
			}
		}
	}
	unpriced := slices.DeleteFunc(slices.Clone(names), func(name string) bool {
		_, priced := p.settings.Prices.Of(name)
		return priced
	})
	// strays are the priced names that are no size of the pool.
	strays := slices.DeleteFunc(slices.Sorted(maps.Keys(p.settings.Prices)), func(priced string) bool {
		return slices.ContainsFunc(names, func(name string) bool { return strings.EqualFold(name, priced) }) ||
			slices.ContainsFunc(patterns, func(pattern string) bool { return sizelist.Match(pattern, priced) })
	})
	explained, l, effect := map[string]bool{}, levelWarning, "the pool's cost leaves it out"
	if p.hasBudget() {
		l, effect = levelError, config.KeyMaxHourlyCost+" allows none"
	}
	for _, name := range unpriced {
		if stray, near := setting.NearMiss(name, strays); near {
			explained[stray] = true
			p.add(l, topicPrices, "%s has no price, and %q has one but is no size of the pool; fix that name if it is a slip, or add a price", name, stray)
		} else {
			p.add(l, topicPrices, "%s has no price, so %s; add it to prices or prices_file, with 0 if it is free", name, effect)
		}
	}
	// A file may well price a whole catalogue of like names, so only the key's are suspect by themselves.
	for _, stray := range strays {
		if _, inKey := p.keyPrices[stray]; !inKey || explained[stray] {
			continue
		}
		if name, near := setting.NearMiss(stray, names); near {
			p.add(levelWarning, topicPrices, "prices names %q, which is no size of the pool; did you mean %q?", stray, name)
		} else if sizelist.IsPattern(stray) {
			p.add(levelWarning, topicPrices, "prices names %q, but a price is for one size and takes no pattern; name each", stray)
		}
	}
	if len(unpriced) == 0 && recipe != nil {
		p.add(levelOK, topicPrices, "every listed size has a price")
	}
}

// listedSizes reads whichever key the policy's cloud has for them. It leaves out IDs, which only the cloud can name.
func (p *policy) listedSizes() (names, patterns []string) {
	keys := p.settings.ServerSpec.Keys()
	i := slices.IndexFunc(keys, func(key setting.Key) bool { return key.Idea == setting.IdeaSize })
	if i < 0 || p.Config[strings.TrimSuffix(keys[i].Name, "_name")+"_id"] != "" {
		return nil, nil
	}
	var texts []string
	key := keys[i]
	key.Field = setting.List(&texts)
	_, _ = setting.Parse([]setting.Key{key}, p.Config, config.Separator(p.Config)) // it has passed once already
	for _, text := range texts {
		if sizelist.IsPattern(text) {
			patterns = append(patterns, text)
		} else if uuid.Validate(text) != nil {
			names = append(names, p.settings.ServerSpec.FullSizeName(text))
		}
	}
	return names, patterns
}
