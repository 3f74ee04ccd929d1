package openstack

import (
	"context"
	"net/url"
	"slices"
	"strings"

	"github.com/google/uuid"
)

type image struct {
	resource
	Status      string `json:"status"`
	MinDiskGiB  int    `json:"min_disk"`
	MinRAMMiB   int    `json:"min_ram"`
	Size        int64  `json:"size"`
	VirtualSize int64  `json:"virtual_size"`
	// OwnVolumes is set on an image that boots from a volume of its own accord.
	OwnVolumes any `json:"block_device_mapping"`
	// VolumeType is the name or ID of the type that a volume made from it gets, unless another is asked for.
	VolumeType string `json:"cinder_img_volume_type"`
}

// diskGiB is the least disk that the image fits on.
func (i image) diskGiB() int {
	return max(i.MinDiskGiB, int((max(i.Size, i.VirtualSize)+1<<30-1)>>30))
}

func (i image) unusable() bool { return i.Status != "" && i.Status != "active" }

// findImage asks for the one image first, because a public cloud lists thousands.
func (p *provider) findImage(ctx context.Context) (image, error) {
	key, text := "image_name", p.serverSpec.imageName
	if p.serverSpec.imageID != "" {
		key, text = "image_id", p.serverSpec.imageID
	}
	r := request{service: glance, path: "images", doing: "look up the image"}
	// Only a read by ID finds another project's community image.
	if key == "image_id" || uuid.Validate(text) == nil {
		var found image
		err := p.do(ctx, request{service: glance, path: pathOf("images", text), doing: r.doing}, &found)
		if err == nil && strings.EqualFold(found.ID, text) {
			return chooseImage(key, text, []image{found})
		}
		if err != nil && !missed(err) {
			return image{}, err
		}
	}
	// Without an operator of our own, Glance reads whatever precedes a colon as one.
	exact := []string{"eq:" + text}
	var all []image
	seen := map[string]bool{}
	for _, query := range []url.Values{{"name": exact}, {"name": exact, "os_hidden": {"true"}}, {"limit": {"1000"}}} {
		r.query = query
		images, err := list[image](ctx, p.session, r, "images")
		if err != nil && (!query.Has("name") || !missed(err)) {
			return image{}, err
		}
		for _, i := range images {
			if !seen[i.ID] {
				all, seen[i.ID] = append(all, i), true
			}
		}
		if slices.ContainsFunc(images, func(i image) bool { return i.Name == text }) {
			break
		}
	}
	return chooseImage(key, text, all)
}

func chooseImage(key, text string, images []image) (image, error) {
	// A successor that is still uploading under the same name is no rival yet.
	found, err := find(key, "image", text, slices.DeleteFunc(slices.Clone(images), image.unusable))
	if err != nil {
		if waiting, err := find(key, "image", text, images); err == nil {
			return image{}, problem(key, text, "the image is %s; wait until it is active, or name another", waiting.Status)
		}
	}
	return found, err
}
