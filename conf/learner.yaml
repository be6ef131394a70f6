# What collect and train share. These values are recipe=fast; recipe/ and tuned/ change them.
seed: 0
device: auto  # auto | cpu | cuda
threads: auto  # CPU threads; auto is up to 4 for one run, and 1 for each run of a sweep
checkpoint_seconds: 60
fast_paths: true  # false runs plain PyTorch, without our CPU kernels and CUDA graphs
precision: float32  # auto | float32 | bfloat16, for the encoder
compile: false  # torch.compile the encoder and the head's loss; on a CPU it needs a C++ compiler
published_for: null  # the algorithms that the recipe has values for; null is all

network: small  # small (an MLP on vectors) | nature | dopamine | impala | FILE.py:Class
centre_small: true  # network=small only: subtract the feature map's mean over its positions
dueling: true
noisy: false  # learned noise on the linear layers (Fortunato et al. 2018)
head: scalar  # scalar | quantile | iqn | rem | c51 | hl_gauss
loss: huber  # huber | mse, for the scalar and rem heads
quantiles: 200  # head=quantile (Dabney et al. 2018)
iqn_samples: 64  # head=iqn: quantiles in each pass (google/dopamine)
rem_members: 200  # head=rem (google-research/batch_rl)
bins: 51  # head=c51 and hl_gauss (Bellemare et al. 2017)
max_value: null  # their bins span plus and minus this value; null is 10, or from unclipped data

double: null  # null, here and below, leaves it to the algorithm: off, except in bcq
dr3: null  # weight of the DR3 regulariser; Dopamine's labs/offline_rl uses 0.1
gamma: 0.99  # discount for each agent step
n_step: null  # agent steps; null is 3 on Atari's screens, the best for DQN and CQL together, else 1
batch_size: 32  # transitions
shift_pixels: 0  # random-shift augmentation; DrQ uses 4

optimizer:
  name: adam  # adam | rmsprop
  lr: 5.0e-4
  final_lr_fraction: 1.0  # the rate falls in a straight line to this share of lr
  eps: 1.5e-4

target:
  sync_updates: 250
  tau: null  # if set, move the target by this share after every update instead

prioritized:  # values from google-deepmind/dqn_zoo
  enabled: false
  exponent: 0.6
  importance_start: 0.4  # rises to 1 over the run
