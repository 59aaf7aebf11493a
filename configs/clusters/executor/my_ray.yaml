# Join a running Ray cluster with `executor=my_ray`. Two workers share each GPU.
defaults:
  - ray

address: auto
predict:
  gpus: 0.5
