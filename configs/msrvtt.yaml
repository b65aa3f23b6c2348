# The paper's MSR-VTT experiment; docs/paper.md says where each file comes from.
# Its three rows differ in --train.objective: contrastive, lbl or lgt.
out: runs/msrvtt
model: internvideo-l14
data:
  annotations: data/msrvtt/MSRVTT_data.json
  videos: data/msrvtt/videos
  train_ids: data/msrvtt/MSRVTT_train.9k.csv
  test:
    retrieval: data/msrvtt/MSRVTT_JSFUSION_test.csv
    feint6k: data/feint6k/feint6k_msrvtt.csv
  prepare:
    frames: 36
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
  frames: 12
  batch_size: 128
  captions_per_clip: 1
  epochs: 100  # five passes over each clip's 20 captions
  learning_rate: 4e-6
  weight_decay: 0.2
  warmup: 0.1
  video_layers: 24  # every layer; the embeddings below them stay frozen
  text_layers: 12
  checkpoint_every: 500
  devices: 4
