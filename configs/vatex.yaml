# The paper's VATEX experiment; docs/paper.md says where each file comes from.
# Its three rows differ in --train.objective: contrastive, lbl or lgt.
out: runs/vatex
model: internvideo-l14
data:
  annotations: data/vatex/vatex_training_v1.0.json
  videos: data/vatex/videos
  test:
    retrieval: data/vatex/vatex_validation_v1.0.json
    feint6k: data/feint6k/feint6k_vatex.csv
  test_ids:
    retrieval: data/vatex/test_list.txt  # the 1,500 ids of the HGR split
  prepare:
    max_unreadable: 0.4  # the clips come from YouTube, which had lost a tenth of them by 2023
negatives:
  parser: amr
  amr_model: data/amr/model_parse_xfm_bart_large-v0_1_0
  generator: mask
  model: FacebookAI/xlm-roberta-base
  count: 10
  selection: false
train:
  objective: lgt
  teacher_temperature: 0.05  # the paper's value is not published
  logit_scale: null
  frames: 8
  batch_size: 128
  captions_per_clip: 1
  epochs: 50  # five passes over each clip's 10 captions
  learning_rate: 5e-6
  weight_decay: 0.2
  warmup: 0.1
  video_layers: 24  # every layer; the embeddings below them stay frozen
  text_layers: 12
  checkpoint_every: 500
  devices: 8
