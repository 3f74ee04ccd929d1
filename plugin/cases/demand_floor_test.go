package cases

import (
	"strings"
	"testing"
	"time"
)

func TestMinSizeBuysTheCheapestSizeOnlyWherePricesChoose(t *testing.T) {
	type row struct {
		byDemand, prices, want string
		smallIsSoldOut         bool
	}
	onBothCloudsWithEach(t, map[string]row{
		"priced":              {byDemand: "true", prices: "SMALL=1,LARGE=3", want: "SMALL"},
		"the first is cheap":  {byDemand: "true", prices: "SMALL=3,LARGE=1", want: "LARGE"},
		"a tie":               {byDemand: "true", prices: "SMALL=1,LARGE=1", want: "LARGE"},
		"the first unpriced":  {byDemand: "true", prices: "SMALL=1", want: "SMALL"},
		"sold out":            {byDemand: "true", prices: "SMALL=1,LARGE=3", want: "LARGE", smallIsSoldOut: true},
		"no prices":           {byDemand: "true", want: "LARGE"},
		"not sized by demand": {byDemand: "false", prices: "SMALL=1,LARGE=3", want: "LARGE"},
	}, func(t *testing.T, r *rig, c row) {
		small, large := r.twoSizes(nil)
		named := strings.NewReplacer("SMALL", small, "LARGE", large).Replace
		delete(r.policy, "scale_in_after")
		r.set(keys{r.sizeKey: large + "," + small, "min_size": "2", "size_by_demand": c.byDemand, "prices": named(c.prices)})
		r.cloud.SetSoldOut(small, c.smallIsSoldOut)
		r.tick(2 * time.Minute)
		r.wantSizes(named(c.want), named(c.want))
	})
}
