# X-CLIP on your own clips, sized for two CPU cores:
#   feint run xclip-cpu --data.annotations clips.csv --data.videos clips/
# Only the last text layer and the temporal head learn; the layers below them run once per clip.
out: runs/xclip-cpu
model: microsoft/xclip-base-patch32
negatives:
  count: 5
