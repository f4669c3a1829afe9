"""Pretrained networks. PyTorch is imported only to load or run one."""
