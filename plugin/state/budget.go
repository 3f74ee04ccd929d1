package state

import (
	"fmt"
	"math"
	"slices"
	"strconv"
	"strings"

	"github.com/nomad-cloud-target/nomad-cloud-target/plugin/config"
)

// MoneyCause is why a budget allows no launch. Its text is the cause of the trouble, in the record and the metrics.
type MoneyCause string

// The causes.
const (
	BudgetReached MoneyCause = "budget"
	// NoPrice is also for prices in two currencies.
	NoPrice MoneyCause = "no_price"
	// SpendUnknown lasts until every pool has been seen, and every target heard.
	SpendUnknown MoneyCause = "spend_unknown"
)

// IsMoneyCause reports whether a trouble's cause is one of those.
func IsMoneyCause(cause string) bool {
	return slices.Contains([]MoneyCause{BudgetReached, NoPrice, SpendUnknown}, MoneyCause(cause))
}

// slack is the share by which a sum of decimal prices may miss the budget, as 0.1 + 0.2 misses 0.3.
const slack = 1e-12

// Budget is one max_hourly_cost, and how much of it is taken.
type Budget struct {
	// Shared is true for the agent's, which all pools draw on.
	Shared       bool
	Limit, Spent float64
	// Unknown is set if more than Spent may be taken. Only what is free is then launched.
	Unknown *NoRoom `json:",omitempty"`
}

// Scope says whose it is, in the metrics and the commands' JSON.
func (b Budget) Scope() string {
	if b.Shared {
		return "agent"
	}
	return "pool"
}

// Name is for people.
func (b Budget) Name() string { return "the " + b.Scope() + "'s " + config.KeyMaxHourlyCost }

// Allows returns how many more servers of the offer it pays for.
func (b Budget) Allows(offer *Offer) int {
	switch {
	case offer.Priced && offer.Price == 0:
		return NoLimit
	case !offer.Priced || b.Unknown != nil:
		return 0
	}
	servers := (b.Limit*(1+slack) - b.Spent) / offer.Price
	return int(min(max(servers, 0), NoLimit))
}

// Refusal says why it does not pay for one more server of the offer, or is nil.
func (b Budget) Refusal(offer *Offer) *NoRoom {
	switch {
	case b.Allows(offer) > 0:
		return nil
	case !offer.Priced:
		return noMoney(NoPrice, "size %s has no price, so %s allows none; %s", offer.SizeName, b.Name(), addPrice)
	case b.Unknown != nil:
		return noMoney(b.Unknown.Money, "%s allows no launch, since %s", b.Name(), b.Unknown.Why)
	}
	return noMoney(BudgetReached, "%s is reached (%s of %s spent or planned, and %s costs %s)",
		b.Name(), Amount(b.Spent), Amount(b.Limit), offer.SizeName, Amount(offer.Price))
}

const addPrice = "add it to prices or prices_file, with 0 if it is free"

func noMoney(cause MoneyCause, format string, args ...any) *NoRoom {
	return &NoRoom{Money: cause, Waits: true, Why: fmt.Sprintf(format, args...)}
}

// Rounded drops the binary noise that a sum of decimal prices ends in, as in 0.30000000000000004.
func Rounded(amount float64) float64 { return math.Round(amount*1e9) / 1e9 }

// Amount writes money with two decimals, or as many more as it needs.
func Amount(amount float64) string {
	text := strconv.FormatFloat(Rounded(amount), 'f', -1, 64)
	if _, decimals, _ := strings.Cut(text, "."); len(decimals) < 2 {
		return strconv.FormatFloat(amount, 'f', 2, 64)
	}
	return text
}
