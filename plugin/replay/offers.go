package replay

import (
	"cmp"
	"fmt"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"github.com/nomad-cloud-target/nomad-cloud-target/internal/setting/sizelist"
	"github.com/nomad-cloud-target/nomad-cloud-target/plugin/config/pricelist"
)

// OffersForm is how a person writes sizes.
const OffersForm = "NAME=MHZ/MB/PRICE with commas between, such as small=4000/8192/0.06,large=16000/32768/0.24"

const (
	// A node that offers fewer MHz or MB than leastOffered has been described in cores or GB.
	leastOffered = 128
	// MostOffered bounds the MHz and the MB of a size.
	MostOffered = 200_000_000
)

var offerText = regexp.MustCompile(`^\s*([^=]*[^=\s])\s*=([^/]*)/([^/]*)(?:/([^/]*))?$`)

// ParseOffers reads the OffersForm. A price may be left out.
func ParseOffers(text string) (offers []Offer, err error) {
	for item := range strings.SplitSeq(text, ",") {
		o, fix := offerOf(item)
		if fix == "" && indexOf(offers, o.Name) >= 0 {
			fix = "that name is taken; give each size its own"
		}
		if fix != "" {
			return nil, fmt.Errorf("%.80q: %s", item, fix)
		}
		offers = append(offers, o)
	}
	return offers, nil
}

func offerOf(item string) (o Offer, fix string) {
	parts := offerText.FindStringSubmatch(item)
	if parts == nil {
		return o, "write " + OffersForm
	}
	o.Name = parts[1]
	for i, amount := range []*int64{&o.MHz, &o.MB} {
		text := strings.TrimSpace(parts[2+i])
		if *amount, _ = strconv.ParseInt(text, 10, 64); *amount < leastOffered || *amount > MostOffered {
			return o, fmt.Sprintf("the %s are %.40q; write a whole number from %d to %d, with no unit", []string{"MHz", "MB"}[i], text, leastOffered, MostOffered)
		}
	}
	if price := strings.TrimSpace(parts[4]); price != "" {
		var err error
		if o.Price, err = pricelist.ParseAmount(price); err != nil || o.Price == 0 {
			return o, fmt.Sprintf("the price is %.40q; write that of an hour, above 0 and with no currency, such as 0.06", price)
		}
	}
	return o, ""
}

func indexOf(offers []Offer, name string) int {
	return slices.IndexFunc(offers, func(o Offer) bool { return strings.EqualFold(o.Name, name) })
}

// Catalog is all that is known of sizes.
type Catalog struct {
	// Given is what a person has said, which wins. Seen is what the log shows.
	Given, Seen []Offer
	// Names holds the policy's names and patterns, and Declared is its node_resources, which describes the first.
	Names    []string
	Declared Size
	// PriceOf is the policy's. It may be nil.
	PriceOf func(name string) (float64, bool)
}

// Offers returns the sizes to play with, and those of the Names that nothing describes. They are the policy's and the
// Given, or without either those that were seen.
func (c Catalog) Offers() (offers []Offer, unknown []string) {
	add := func(o Offer) {
		// A person does not say how many devices a size has.
		if i := indexOf(c.Seen, o.Name); i >= 0 {
			o.Devices = c.Seen[i].Devices
		}
		if indexOf(offers, o.Name) < 0 {
			offers = append(offers, c.Priced(o))
		}
	}
	known := slices.Concat(c.Given, c.Seen)
	for i, text := range c.Names {
		matches := slices.DeleteFunc(slices.Clone(known), func(o Offer) bool { return !strings.EqualFold(text, o.Name) && !sizelist.Match(text, o.Name) })
		if len(matches) == 0 && i == 0 && c.Declared != (Size{}) {
			matches = []Offer{{Name: text, Size: c.Declared}}
		}
		if len(matches) == 0 {
			unknown = append(unknown, text)
		}
		for _, o := range matches {
			add(o)
		}
	}
	for _, o := range c.Given {
		add(o)
	}
	if len(offers) == 0 {
		for _, o := range c.Seen {
			add(o)
		}
	}
	return offers, unknown
}

// Priced gives a size the price that a person has said, or else the policy's, or else its own or the log's.
func (c Catalog) Priced(o Offer) Offer {
	priceIn := func(offers []Offer) float64 {
		if i := indexOf(offers, o.Name); i >= 0 {
			return offers[i].Price
		}
		return 0
	}
	var byPolicy float64
	if c.PriceOf != nil {
		byPolicy, _ = c.PriceOf(o.Name)
	}
	o.Price = cmp.Or(priceIn(c.Given), byPolicy, priceIn(c.Seen), o.Price)
	return o
}

// Less returns the offers with the room that an overhead leaves, without those that have none.
func Less(offers []Offer, overhead Size) (left []Offer) {
	for _, o := range offers {
		if o.Size = o.plus(overhead.times(-1)); min(o.MHz, o.MB) >= leastOffered {
			left = append(left, o)
		}
	}
	return left
}

// TooLarge returns the first work that no offer holds, or nil.
func (t Trace) TooLarge(offers []Offer) *Work {
	for i := range t.Work {
		if !slices.ContainsFunc(offers, func(o Offer) bool { return o.Holds(t.Work[i].Size) }) {
			return &t.Work[i]
		}
	}
	return nil
}
