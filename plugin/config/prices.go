package config

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"strings"

	"github.com/nomad-cloud-target/nomad-cloud-target/internal/setting"
	"github.com/nomad-cloud-target/nomad-cloud-target/plugin/config/pricelist"
)

const (
	keyPrices     = "prices"
	keyPricesFile = "prices_file"

	maxPricesFileBytes = 256 << 10
)

// moneyKeys change no server, so they stay out of the digest: a new price must not restart a halted rollout.
var moneyKeys = []string{keyPrices, keyPricesFile, keyPriority, keyBillingPeriod, keySwapMinSaving, KeyMaxHourlyCost}

// Prices holds what a server costs in an hour, by the name of its size. The currency is the operator's.
type Prices map[string]float64

// Given reports whether any size has a price.
func (p Prices) Given() bool { return len(p) > 0 }

// Of returns the price of the size with this cloud.Offer.SizeName. A size whose price is not known is not free.
// As in a list of sizes, a name in another case will do where only one fits.
func (p Prices) Of(sizeName string) (hourly float64, known bool) {
	if hourly, known = p[sizeName]; known {
		return hourly, true
	}
	for name, price := range p {
		if !strings.EqualFold(name, sizeName) {
			continue
		}
		if known && price != hourly {
			return 0, false
		}
		hourly, known = price, true
	}
	return hourly, known
}

// Priced reports whether the operator means the pool to have prices, even if its file cannot be read.
func (p *Policy) Priced() bool { return p.Prices.Given() || p.PricesFile != "" }

func priceKeys(p *Policy) []setting.Key {
	return []setting.Key{{
		Name: keyPrices, Field: setting.CustomList("list of size=price", p.parsePrices),
		Doc: "What a server of each size costs in an hour, such as `t1.small=0.02,t1.large=0.08`. It wins over `prices_file`.",
	}, {
		Name: keyPricesFile, Field: setting.Text(&p.PricesFile),
		Doc: "The path of a CSV file of sizes and hourly prices, of up to 256 KiB. It is read again every minute.",
	}, poolBudgetKey(&p.Budget)}
}

func (p *Policy) parsePrices(items []string) error {
	entries, err := pricelist.Pairs(items)
	if err != nil {
		return err
	}
	prices, err := pricelist.Parse(entries)
	p.Prices, p.Currency = p.byFullName(prices), pricelist.Currency(entries)
	return err
}

// byFullName lets a price name its size as the list of sizes may. The full name wins over a short one.
func (p *Policy) byFullName(written Prices) Prices {
	prices := maps.Clone(written)
	for name, price := range written {
		full := p.ServerSpec.FullSizeName(name)
		if full == name {
			continue
		}
		delete(prices, name)
		if _, priced := written.Of(full); !priced {
			prices[full] = price
		}
	}
	return prices
}

func parseSaving(text string) (float64, error) {
	saving, err := pricelist.ParseAmount(text)
	if err != nil || saving == 0 {
		return 0, errors.New(`write an hourly amount above 0, such as "0.01", or remove the key to swap nothing`)
	}
	return saving, nil
}

// FilePrices is what a prices_file holds.
type FilePrices struct {
	Prices
	// Currency is empty unless a price was written with one.
	Currency string
}

// ReadPricesFile returns the prices in PricesFile, if the policy has one. Its error is a setting.Problems, and quotes
// nothing of the file: whoever writes a policy may not be allowed to read what the agent can.
func (p *Policy) ReadPricesFile() (FilePrices, error) {
	if p.PricesFile == "" {
		return FilePrices{}, nil
	}
	prices, err := p.readPricesFile()
	if err != nil {
		return FilePrices{}, setting.Problems{{Key: keyPricesFile, Value: p.PricesFile, Fix: err.Error()}}
	}
	return prices, nil
}

func (p *Policy) readPricesFile() (FilePrices, error) {
	content, err := setting.ReadFile(p.UserData.Dir, p.PricesFile, maxPricesFileBytes)
	if err != nil {
		return FilePrices{}, err
	}
	prices, err := pricelist.ParseCSV(content)
	if err != nil {
		return FilePrices{}, err
	}
	currency := pricelist.CurrencyOfCSV(content)
	if pricelist.Differ(currency, p.Currency) {
		return FilePrices{}, fmt.Errorf("it is in another currency than %s, which is in %s; write all in one currency", keyPrices, p.Currency)
	}
	return FilePrices{p.byFullName(prices), currency}, nil
}

// WithFilePrices returns a copy of the policy that also has these prices, for the sizes that it has none for.
func (p *Policy) WithFilePrices(fromFile FilePrices) *Policy {
	priced := *p
	if !fromFile.Given() {
		return &priced
	}
	priced.Prices, priced.Currency = maps.Clone(fromFile.Prices), cmp.Or(p.Currency, fromFile.Currency)
	maps.DeleteFunc(priced.Prices, func(size string, _ float64) bool {
		_, listed := p.Prices.Of(size)
		return listed
	})
	maps.Copy(priced.Prices, p.Prices)
	return &priced
}
