from .channels import Channel as Channel
from .channels import uav_channel as uav_channel
from .noise import complex_noise as complex_noise
from .steering import array_steering as array_steering
from .steering import frequency_grid as frequency_grid
from .steering import space_time_steering as space_time_steering
from .waveforms import gmsk as gmsk
from .waveforms import ofdm as ofdm
