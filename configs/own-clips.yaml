# For your own clips, on two CPU cores or a GPU:
#   feint run own-clips --data.annotations clips.csv --data.videos clips/
# SigLIP 2 stays frozen and runs once per clip and caption. A head learns what changes between frames.
out: runs/own-clips
model: google/siglip2-base-patch16-224
negatives:
  count: 3
train:
  temporal_head: change
  frames: 4
  sampling: ends
  fit: squash
  bf16_weights: true
  text_layers: head
  counterfactual_videos: true
  centre_videos: true
  wrong_video_weight: 1
  logit_scale: 50
  epochs: 12
  min_steps: 100
  # With a few classes the head soon learns each clip by heart, while the classes' vectors have far to move.
  label_video_factor: 0.1
  label_text_factor: 5
